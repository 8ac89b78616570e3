#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>

#include "bridge.hpp"

namespace ghostgpu {
namespace {

// PyTorch asks the current device's stream, whichever device the generator is for.
gg_stream* callers_stream() { return current_stream(index_of(c10::kCUDA)); }

class Generator final : public c10::GeneratorImpl {
 public:
  // Shares `state`, or with NULL starts one of its own.
  Generator(c10::DeviceIndex device, gg_generator* state)
      : GeneratorImpl({c10::kCUDA, device}, c10::DispatchKeySet(c10::DispatchKey::CUDA)),
        state_(state) {
    if (state)
      gg_generator_retain(state);
    else
      check(gg_generator_create(c10::default_rng_seed_val, &state_));
  }
  ~Generator() override { gg_generator_release(state_); }

  gg_generator* state() const { return state_; }

  void set_current_seed(uint64_t seed) override {
    check(gg_generator_reseed(state_, callers_stream(), seed));
  }
  void set_offset(uint64_t offset) override {
    refuse_in_capture("call CUDAGeneratorImpl::set_offset");
    check(gg_generator_set(state_, {read().seed, offset}));
  }
  uint64_t current_seed() const override { return read().seed; }
  uint64_t get_offset() const override {
    refuse_in_capture("call CUDAGeneratorImpl::get_offset");
    return read().offset;
  }
  uint64_t seed() override {
    refuse_in_capture("call CUDAGeneratorImpl::seed");
    set_current_seed(c10::detail::getNonDeterministicRandom(true));
    return current_seed();
  }

  c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
    gg_generator_state state;
    check(gg_generator_save(state_, callers_stream(), &state));
    const auto bytes = at::detail::empty_cpu({sizeof state}, c10::kByte);
    std::memcpy(bytes.data_ptr(), &state, sizeof state);
    return bytes.getIntrusivePtr();
  }
  void set_state(const c10::TensorImpl& bytes) override {
    at::detail::check_rng_state(bytes);
    gg_generator_state state{};
    // Old checkpoints hold the seed alone.
    TORCH_CHECK(bytes.numel() == sizeof state || bytes.numel() == sizeof state.seed,
                "RNG state is wrong size");
    std::memcpy(&state, bytes.data(), bytes.numel());
    check(gg_generator_restore(state_, callers_stream(), state));
  }

  c10::intrusive_ptr<GeneratorImpl> graphsafe_get_state() const override {
    return c10::make_intrusive<Generator>(device().index(), state_);
  }
  void graphsafe_set_state(const c10::intrusive_ptr<GeneratorImpl>& other) override {
    const auto* source = dynamic_cast<const Generator*>(other.get());
    TORCH_CHECK(source, "Expected a CUDA Generator");
    gg_generator_retain(source->state_);
    gg_generator_release(std::exchange(state_, source->state_));
  }

 private:
  gg_generator_state read() const { return gg_generator_advance(state_, 0); }

  Generator* clone_impl() const override {
    refuse_in_capture("call CUDAGeneratorImpl::clone_impl");
    auto copy = std::make_unique<Generator>(device().index(), nullptr);
    check(gg_generator_set(copy->state_, read()));
    return copy.release();
  }

  gg_generator* state_;
};

}  // namespace

void refuse_in_capture(const char* attempt) {
  TORCH_CHECK(!gg_stream_is_capturing(callers_stream()), "Cannot ", attempt,
              " during CUDA graph capture. If you need this call to be captured, please file an "
              "issue. Current cudaStreamCaptureStatus: cudaStreamCaptureStatusActive");
}

at::Generator new_generator(c10::DeviceIndex device) {
  return at::make_generator<Generator>(device, nullptr);
}

const at::Generator& default_generator(c10::DeviceIndex device) {
  static const auto* generators = [] {
    auto* all = new std::vector<at::Generator>;
    for (int i = 0; i < gg_device_count(); i++) {
      all->push_back(new_generator(static_cast<c10::DeviceIndex>(i)));
      check(gg_generator_set(all->back().get<Generator>()->state(),
                             {c10::detail::getNonDeterministicRandom(true)}));
    }
    return all;
  }();
  return generators->at(device);
}

gg_generator* generator_of(const std::optional<at::Generator>& generator, c10::DeviceIndex device) {
  const at::Generator& chosen =
      generator && generator->defined() ? *generator : default_generator(device);
  const auto* ours = dynamic_cast<const Generator*>(chosen.unsafeGetGeneratorImpl());
  TORCH_CHECK(ours, "Expected a 'cuda' device type for generator but found '",
              chosen.device().type(), "'");
  return ours->state();
}

at::Generator host_generator(gg_generator_state state) {
  // The CPU's generator reads 32 bits of its seed, so every bit of the state must reach those.
  uint64_t bits = state.seed * 0x9E3779B97F4A7C15u + state.offset;
  for (int round = 0; round < 2; round++) bits = (bits ^ bits >> 32) * 0xD6E8FEB86659FD93u;
  return at::detail::createCPUGenerator(bits ^ bits >> 32);
}

}  // namespace ghostgpu
