// One call of an operator: check its devices, launch its CPU kernel, and place its new results in
// device memory. A capture, and a dry run, learn the results' shapes from stand-ins.
#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <c10/core/InferenceMode.h>

#include "operators.hpp"

namespace ghostgpu {
namespace {

using Storages = c10::SmallVector<c10::Storage, 4>;
using GeneratorRef = std::unique_ptr<gg_generator, void (*)(gg_generator*)>;

GeneratorRef share(gg_generator* generator) {
  if (generator) gg_generator_retain(generator);
  return {generator, gg_generator_release};
}

void copy_bytes(void* to, const void* from, size_t size) {
  constexpr int64_t kGrain = 256 << 10;
  at::parallel_for(0, static_cast<int64_t>(size), kGrain, [=](int64_t begin, int64_t end) {
    std::memcpy(static_cast<char*>(to) + begin, static_cast<const char*>(from) + begin,
                end - begin);
  });
}

// The storages that a call has made, in the order of its results.
Storages new_storages(const Views& views, const Stack& results, uint32_t on_host) {
  Storages found;
  for (size_t i = 0; i < results.size(); i++)
    if (!has_bit(on_host, i))
      visit_tensors(results[i],
                    [&](const at::Tensor& result) { views.collect_new(result, found); });
  return found;
}

gg_status failure(const Operator& op, c10::ArrayRef<c10::IValue> arguments) {
  const CoreValues described(arguments);
  const gg_call call{nullptr, described.values.data(), described.values.size()};
  return gg_operator_failed(op.facts, &call);
}

// What a graph keeps of a call. Like a card, it holds addresses and not their owners.
struct Recording {
  const Operator& op;
  c10::DeviceIndex device;
  Stack arguments;
  GeneratorRef generator;
  std::vector<gg_result> results;
  bool inference;

  void replay() const {
    const c10::InferenceMode mode(inference);
    const HostScope scope(device);
    Views known(device);
    for (const c10::IValue& argument : arguments)
      visit_tensors(argument, [&](const at::Tensor& tensor) {
        visit_parts(tensor,
                    [&](const at::Tensor& part) { known.pair(part.storage(), part.storage()); });
      });
    Stack stack = arguments;
    run_on_host(op, stack, generator.get());
    const Storages made = new_storages(known, stack, 0);
    TORCH_CHECK(made.size() == results.size(), op.name,
                " gave other results in a replay than in its capture");
    for (size_t i = 0; i < made.size(); i++) {
      // In a dry run the sizes came from a meta kernel, which may differ about a saved buffer.
      TORCH_CHECK(made[i].nbytes() == results[i].size || gg_is_dry(), op.name,
                  " has a data-dependent shape, and cannot be replayed");
      copy_bytes(results[i].address, made[i].data(), std::min(made[i].nbytes(), results[i].size));
    }
  }
};

struct TooLarge : std::exception {};

class Call {
 public:
  Call(const Operator& op, c10::ArrayRef<c10::IValue> arguments)
      : op_(op),
        arguments_(arguments),
        device_(check_devices(op, arguments)),
        stream_(current_stream(device_)) {
    if (op.generator_at >= 0)
      generator_ = generator_of(arguments[op.generator_at].toOptional<at::Generator>(), device_);
    else if (op.facts->flags & GG_OP_DRAWS)
      generator_ = generator_of({}, device_);
    if (gg_operator_inspects(op.facts)) values_.emplace(arguments);
  }

  Stack run() {
    const gg_call call = describe({});
    check(gg_operator_admit(op_.facts, &call));
    if (const char* name = gg_operator_nondeterminism(op_.facts, &call))
      at::globalContext().alertNotDeterministic(name);
    const bool waits = op_.waits || (op_.facts->waits && op_.facts->waits(&call));
    if (op_.facts->host_results) on_host_ = op_.facts->host_results(&call);
    // In a capture, waiting raises CUDA's error.
    if (waits && gg_stream_is_capturing(stream_)) wait_for(stream_);
    Stack results = gg_stream_is_capturing(stream_) ? record() : execute();
    if (waits) wait_for(stream_);
    return results;
  }

 private:
  gg_call describe(c10::ArrayRef<gg_result> results) const {
    return {stream_, values_ ? values_->values.data() : nullptr, values_ ? arguments_.size() : 0,
            const_cast<gg_result*>(results.data()), results.size()};
  }

  // Also lists what the call reads and writes.
  Stack lower(Views& views) {
    Stack lowered;
    lowered.reserve(arguments_.size());
    accesses_.clear();
    for (size_t i = 0; i < arguments_.size(); i++) {
      const bool written = has_bit(op_.written, i);
      const unsigned mode =
          (written ? GG_WRITE : GG_READ) | (has_bit(op_.facts->indexed, i) ? GG_INDEXED : 0);
      lowered.push_back(map_tensors(arguments_[i], [&](const at::Tensor& tensor) {
        if (!tensor.is_cuda()) return tensor;
        if (written && is_dense(tensor))
          std::ignore = tensor.storage().mutable_data();  // ends copy-on-write
        if (!tensor._is_zerotensor())
          visit_parts(tensor, [&](const at::Tensor& part) {
            // A part may be a temporary, so plain bytes describe it.
            accesses_.push_back(part.is_same(tensor)
                                    ? access_of(part, mode)
                                    : gg_access{part.const_data_ptr(),
                                                part.is_contiguous() ? part.nbytes() : 0, mode});
          });
        return views.lower(tensor);
      }));
      if (lowered.back().isDevice()) lowered.back() = views.place();
    }
    return lowered;
  }

  template <class Action>
  void launch(Action action) {
    struct Context {
      Action& action;
      const Call& call;
      Caught caught;
    } context{action, *this};
    const auto run = [](void* opaque) {
      auto& self = *static_cast<Context*>(opaque);
      if (self.caught.run(self.action) == GG_OK) return GG_OK;
      return self.call.fate_ ? GG_ERR_WORK : failure(self.call.op_, self.call.arguments_);
    };
    const gg_work work{op_.name.c_str(), run, &context, accesses_.data(), accesses_.size()};
    context.caught.check(gg_launch(stream_, &work));
  }

  // The sizes of the storages that the call would make or grow, as far as they can be known.
  std::vector<size_t> foresee() const {
    if (!is_all_dense()) return {};
    Views shapes(device_, Views::kShapes);
    Stack stack = Call(op_, arguments_).lower(shapes);
    if (!run_on_shapes(op_, stack)) return {};
    std::vector<size_t> sizes;
    for (const c10::Storage& storage : new_storages(shapes, stack, on_host_))
      sizes.push_back(storage.nbytes());
    each_written([&](const at::Tensor& tensor) {
      if (!tensor.numel()) sizes.push_back(shapes.view_of(tensor).storage().nbytes());
    });
    return sizes;
  }

  // A result that the card has no room for should fail before the host has computed it.
  void check_room() const {
    for (const size_t size : foresee()) {
      if (gg_is_dry() && size > gg_dry_limit()) throw TooLarge();
      if (!gg_cache_surely_fits(device_, size)) allocate_on(device_, size);
    }
  }

  bool is_all_dense() const {
    bool dense = true;
    for (const c10::IValue& argument : arguments_)
      visit_tensors(argument, [&](const at::Tensor& tensor) { dense &= is_dense(tensor); });
    return dense;
  }

  // Allocates device memory for what the kernel made, and lists it as written.
  void place(Views& views, const Stack& results) {
    made_ = new_storages(views, results, on_host_);
    each_written(
        [&](const at::Tensor& tensor) { views.collect_new(views.view_of(tensor), made_); });
    if (!follows_route()) {
      std::ranges::move(blocks_, std::back_inserter(misled_));
      blocks_.clear();
      placed_.clear();
      for (const c10::Storage& storage : made_) placed_.push_back({storage.nbytes(), nullptr});
      if (op_.has_new_results || !made_.empty()) book_results();
    }
    for (size_t i = 0; i < made_.size(); i++)
      views.pair({{}, placed_[i].size, std::move(blocks_[i]), device_allocator(), true}, made_[i]);
  }

  void book_results() {
    book(placed_);
    for (const auto [size, address] : placed_) blocks_.push_back(own_block(address, size, device_));
  }

  // Allocates the results before the kernel runs, if a call like this one has shown their sizes.
  void take_route() {
    route_ = op_.routes->find(arguments_);
    if (route_.empty()) return;
    for (const Loan& loan : route_) placed_.push_back({loan.size, nullptr});
    book_results();
    add_placed_accesses();
    for (size_t i = 0; i < route_.size(); i++) route_[i].address = placed_[i].address;
  }

  // Whether each result has the size that was expected, and none lies in another's memory.
  bool follows_route() const {
    if (route_.empty() || route_.size() != made_.size()) return false;
    for (size_t i = 0; i < made_.size(); i++)
      for (size_t k = 0; k < made_.size(); k++)
        if (i == k ? made_[i].nbytes() != route_[i].size
                   : route_[k].size && made_[i].data() == route_[k].address)
          return false;
    return true;
  }

  void add_placed_accesses() {
    for (const auto [size, address] : placed_) accesses_.push_back({address, size, GG_WRITE});
  }

  void book(c10::ArrayRef<gg_result> results) const {
    const gg_call call = describe(results);
    check(gg_operator_book(op_.facts, &call));
  }

  void each_written(TensorVisitor visit) const {
    for (size_t i = 0; i < arguments_.size(); i++)
      if (has_bit(op_.written, i))
        visit_tensors(arguments_[i], [&](const at::Tensor& tensor) {
          if (tensor.is_cuda()) visit(tensor);
        });
  }

  void lift(const Views& views, Stack& results) const {
    each_written([&](const at::Tensor& tensor) { views.sync_written(tensor); });
    for (size_t i = 0; i < results.size(); i++)
      if (!has_bit(on_host_, i))
        results[i] =
            map_tensors(results[i], [&](const at::Tensor& result) { return views.lift(result); });
  }

  Stack execute() {
    Views views(device_);
    Stack stack = lower(views);
    if (!op_.has_new_results && values_) book({});
    if (gg_is_dry()) return execute_dry(views, std::move(stack));
    if (op_.routes) take_route();
    compute(stack);
    return deliver(views, std::move(stack));
  }

  void compute(Stack& stack) {
    const auto room = [&] { check_room(); };
    const bool needs_room = op_.has_new_results && route_.empty();
    launch([&] {
      HostScope scope(device_, needs_room ? HostScope::RoomCheck(room) : nullptr);
      scope.loans = route_;
      run_on_host(op_, stack, generator_);
      allocations_ = std::move(scope.allocations);
    });
  }

  // Brings the kernel's results to the device.
  Stack deliver(Views& views, Stack stack) {
    accesses_.clear();
    if (views.sync_resized())
      each_written([&](const at::Tensor& tensor) {
        if (is_dense(tensor)) accesses_.push_back(access_of(tensor, GG_WRITE));
      });
    place(views, stack);
    if (op_.routes && !allocations_.empty()) op_.routes->learn(arguments_, made_, allocations_);
    add_placed_accesses();
    if (!accesses_.empty()) {
      if (fate_) accesses_.push_back({.mode = fate_});
      launch([&] {
        for (size_t i = 0; i < made_.size(); i++)
          if (made_[i].data() != placed_[i].address)
            copy_bytes(placed_[i].address, made_[i].data(), placed_[i].size);
      });
    }
    lift(views, stack);
    return stack;
  }

  Stack execute_dry(Views& views, Stack stack) {
    for (const c10::IValue& argument : arguments_)
      visit_tensors(argument, [&](const at::Tensor& tensor) {
        if (is_unreal_on_host(tensor)) accesses_.push_back({.mode = GG_UNREAL});
      });
    fate_ = gg_dry_judge(accesses_.data(), accesses_.size());
    if (fate_) doubt_if_read(op_, arguments_);
    if (fate_ & GG_SKIPPED || (fate_ && op_.facts->flags & GG_OP_JUDGES)) return skip(true);
    try {
      if (op_.written && !results_in_place(op_, arguments_)) check_room();
      compute(stack);
    } catch (const TooLarge&) {
      return skip(true);
    } catch (const c10::Error&) {
      if (!fate_) throw;
      return skip(false);  // it may have failed only because its values are not real
    }
    return deliver(views, std::move(stack));
  }

  // Gives results of the right shapes, and computes them only if nothing else tells those.
  Stack skip(bool trusts_arguments) {
    accesses_.push_back({.mode = fate_ = GG_UNREAL | GG_SKIPPED});
    launch([] {});
    if (auto results = trusts_arguments ? results_in_place(op_, arguments_) : std::nullopt)
      return *results;
    if (is_all_dense()) {
      Views shapes(device_, Views::kShapes);
      Stack stack = lower(shapes);
      if (run_on_shapes(op_, stack)) {
        for (size_t i = 0; i < stack.size(); i++)
          if (has_bit(on_host_, i))
            stack[i] = map_tensors(stack[i], [](const at::Tensor& shape) {
              return shape.new_zeros(shape.sizes(), shape.options().device(c10::kCPU));
            });
        return deliver(shapes, std::move(stack));
      }
    }
    Views views(device_);
    Stack stack = lower(views);
    {
      const HostScope scope(device_);
      run_on_host(op_, stack, generator_);
    }
    fate_ = GG_UNREAL;
    return deliver(views, std::move(stack));
  }

  // Zeros are valid indices; ones are valid divisors and weights.
  Stack rehearse(std::optional<Views>& views) {
    // Outputs that have their sizes leave nothing to learn.
    if (std::ranges::any_of(op_.schema().arguments(), &c10::Argument::is_out))
      if (auto results = results_in_place(op_, lower(views.emplace(device_)))) return *results;
    if (gg_is_dry() && is_all_dense() && !on_host_) {
      Stack stack = lower(views.emplace(device_, Views::kShapes));
      if (run_on_shapes(op_, stack)) return stack;
    }
    const at::Generator spare = new_generator(device_);
    for (Views::Kind filling = Views::kZeros;; filling = Views::kOnes) {
      Stack stack = lower(views.emplace(device_, filling));
      try {
        const HostScope scope(device_);
        run_on_host(op_, stack, generator_of(spare, device_));
        return stack;
      } catch (const c10::Error&) {
        if (filling == Views::kOnes) throw;
      }
    }
  }

  Stack record() {
    std::optional<Views> stand_ins;
    Stack stack = rehearse(stand_ins);
    stand_ins->sync_resized();
    if (values_) values_.emplace(arguments_);
    if (!op_.has_new_results) book({});
    place(*stand_ins, stack);

    Views views(device_);
    auto recording = std::make_unique<Recording>(Recording{op_,
                                                           device_,
                                                           lower(views),
                                                           share(generator_),
                                                           {placed_.begin(), placed_.end()},
                                                           c10::InferenceMode::is_enabled()});
    add_placed_accesses();
    // A CPU scalar is part of the launch, and keeps the value that it has now.
    for (size_t i = 0; i < arguments_.size(); i++)
      if (arguments_[i].isTensor() && arguments_[i].isSameIdentity(recording->arguments[i]))
        recording->arguments[i] =
            map_tensors(arguments_[i], [](const at::Tensor& scalar) { return snapshot(scalar); });
    const gg_work work{.name = op_.name.c_str(),
                       .run =
                           [](void* kept) {
                             const auto& self = *static_cast<Recording*>(kept);
                             return Caught().run([&] { self.replay(); }) == GG_OK
                                        ? GG_OK
                                        : failure(self.op, self.arguments);
                           },
                       .context = &recording,
                       .accesses = accesses_.data(),
                       .access_count = accesses_.size(),
                       .keep = [](void* owner) -> void* {
                         return static_cast<decltype(&recording)>(owner)->release();
                       },
                       .release = [](void* kept) { delete static_cast<Recording*>(kept); }};
    check(gg_launch(stream_, &work));
    lift(*stand_ins, stack);
    return stack;
  }

  static at::Tensor snapshot(const at::Tensor& tensor) {
    const HostScope scope(0);
    at::Tensor copy = tensor.clone();
    if (tensor.unsafeGetTensorImpl()->is_wrapped_number())
      copy.unsafeGetTensorImpl()->set_wrapped_number(true);
    return copy;
  }

  const Operator& op_;
  c10::ArrayRef<c10::IValue> arguments_;
  c10::DeviceIndex device_;
  gg_stream* stream_;
  gg_generator* generator_ = nullptr;
  std::optional<CoreValues> values_;
  unsigned fate_ = 0;     // in a dry run
  uint32_t on_host_ = 0;  // a bit for each result that stays there
  c10::SmallVector<gg_access, 8> accesses_;
  Storages made_;
  c10::SmallVector<gg_result, 4> placed_;
  c10::SmallVector<c10::DataPtr, 4> blocks_;  // they own what is placed
  Route route_;
  std::vector<c10::DataPtr> misled_;  // a wrong route's blocks, which may hold results
  c10::SmallVector<void*, 8> allocations_;
};

}  // namespace

void call_through_host(const Operator& op, Stack& stack) {
  if (!fetch_arguments(op, stack))
    return op.handle.redispatchBoxed(c10::DispatchKeySet(op.host_key), &stack);
  const auto arguments = op.arguments(stack);
  Stack results = Call(op, arguments).run();
  torch::jit::drop(stack, arguments.size());
  for (c10::IValue& result : results) stack.push_back(std::move(result));
}

}  // namespace ghostgpu
