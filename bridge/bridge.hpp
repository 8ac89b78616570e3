// What the bridge's folders share. Files are compiled together, in a unit for each core, so names
// with internal linkage must be unique too. Keep the includes narrow: users wait for them.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ghostgpu_timing.h>

namespace ghostgpu {

using torch::jit::Stack;

// About how many half-precision items convolution and attention widen at a time.
constexpr int64_t kWidenedItems = 1 << 21;

// Hides the operators that are called meanwhile from a profiler: a card's kernel would call none.
class Unprofiled {
 public:
  Unprofiled() {
    if (C10_UNLIKELY(c10::ThreadLocalDebugInfo::get(c10::DebugInfoKind::PROFILER_STATE)))
      guard_.emplace();
  }

 private:
  std::optional<at::DisableRecordFunctionGuard> guard_;
};

// ---- runtime/entry.cpp ----

// A function of PyTorch's libraries, or of those that they use, whose header we cannot include.
void* torch_symbol(const char* name);

// ---- runtime/errors.cpp ----

// Throws the exception that PyTorch would for the core's last failure.
[[noreturn]] void fail(gg_status status);

inline void check(gg_status status) {
  if (C10_UNLIKELY(status != GG_OK)) fail(status);
}

// Throws the error of a kernel's launch, if an extension has left one unchecked.
void check_last_launch();

// ---- runtime/devices.cpp ----

// The device's index, or the current one if it has none.
c10::DeviceIndex index_of(c10::Device device);
gg_stream* current_stream(c10::DeviceIndex device);
gg_stream* stream_of(const c10::Stream& stream);

// A wait that the user did not ask for, which set_sync_debug_mode reports.
void wait_for(gg_stream* stream);

// ---- runtime/memory.cpp ----

c10::Allocator* device_allocator();

// Takes ownership of a block of the caching allocator.
c10::DataPtr own_block(void* address, c10::DeviceIndex device);
c10::DataPtr allocate_on(c10::DeviceIndex device, size_t size);

// Device memory that a CPU kernel gets in place of one of its large allocations.
struct ExpectedResult {
  size_t size;
  ptrdiff_t turn;  // which of them, counting from 0; -1 for none
  void* address = nullptr;
};

// The surroundings of a CPU kernel: no autograd, autocast or modes, and cached scratch memory.
class HostScope {
 public:
  // Called once, before a CPU allocation that the device might have no room for, or that a
  // dry run should not make.
  using RoomCheck = c10::function_ref<void()>;

  explicit HostScope(c10::DeviceIndex device, RoomCheck check_room = nullptr);
  ~HostScope();
  HostScope(const HostScope&) = delete;
  HostScope& operator=(const HostScope&) = delete;

  static HostScope* current();
  c10::DataPtr allocate_scratch(size_t size);
  c10::DeviceIndex device() const { return device_; }

  c10::ArrayRef<ExpectedResult> expected;
  c10::SmallVector<void*, 8> allocations;  // the large ones so far

 private:
  c10::impl::ForceDispatchKeyGuard keys_;
  Unprofiled unprofiled_;
  HostScope* outer_;
  c10::DeviceIndex device_;
  RoomCheck check_room_;
};

// For host views: a storage that a CPU kernel resizes gets device memory, labelled as the CPU's.
c10::Allocator* view_allocator();

// ---- runtime/generator.cpp ----

const at::Generator& default_generator(c10::DeviceIndex device);
at::Generator new_generator(c10::DeviceIndex device);

// Raises PyTorch's error, "Cannot ATTEMPT during...", if the current stream is being captured.
void refuse_in_capture(const char* attempt);

// The state behind a CUDA generator, or behind the device's default one. Borrowed.
gg_generator* generator_of(const std::optional<at::Generator>& generator, c10::DeviceIndex device);

// A CPU generator whose numbers follow from a CUDA generator's state.
at::Generator host_generator(gg_generator_state state);

// ---- operators/arithmetic.cpp ----

// Whether the settings allow it for a convolution, or else a product, on a card that has it.
bool allows_tf32(bool convolves);

// ---- operators/elsewhere.cpp ----

void compute_on(const char* device);
bool computes_elsewhere();

// Brings what `compute` makes on that device to the host. False if the host has to do the work.
bool try_elsewhere(const std::string& name, c10::ScalarType dtype,
                   c10::function_ref<Stack(c10::Device)> compute, Stack& results);

// ---- operators/tensors.cpp ----

// It has no items until its sizes are set. Only device memory can be resized.
at::Tensor tensor_over(c10::DataPtr data, size_t size, c10::ScalarType dtype,
                       c10::DispatchKeySet keys);
at::Tensor empty_on(c10::DeviceIndex device, c10::IntArrayRef sizes, c10::IntArrayRef strides,
                    c10::ScalarType dtype);

// ---- operators/timing.cpp ----

// Tells the card's clock whether TF32 is allowed.
void note_math_settings();

// ---- operators/views.cpp ----

// A tensor with the metadata of `like` over `storage`, on that storage's device.
at::Tensor alias_in(c10::Storage storage, const at::Tensor& like);

// ---- operators/values.cpp ----

// These borrow the tensor's sizes and strides.
gg_access access_of(const at::Tensor& tensor, unsigned mode);
gg_value value_of(const at::Tensor& tensor);
gg_dtype dtype_of(c10::ScalarType type);

// ---- operators/registry.cpp ----

// Makes `kernel` the CUDA kernel of an aten operator, if this PyTorch has it. It returns the kernel
// that was there, for the new one to fall back on.
c10::KernelFunction serve(const char* name, const char* overload, c10::KernelFunction kernel,
                          c10::DispatchKey key = c10::DispatchKey::CUDA);

#define GG_KERNEL(function) c10::KernelFunction::makeFromUnboxedFunction(TORCH_FN(function))

// Defines torch.ops.ghostgpu.NAME, for Python code that has to hand tensors to the bridge.
using Offer = void (*)(const c10::OperatorHandle&, Stack*);
void offer(const char* signature, Offer function);

// Serves the overloads of another library's operator by their CPU kernels, unless their CUDA
// kernels can run. With "", it serves all that there are so far.
void serve_foreign(const std::string& name);

// The arguments of an adapter, by name. Its tensors are on the CPU.
struct Arguments {
  const c10::FunctionSchema& schema;
  const Stack& values;
  gg_generator* generator;  // set for GG_OP_DRAWS

  const c10::IValue& operator[](std::string_view name) const;
  at::Tensor tensor(std::string_view name) const;  // undefined for None
};

// Stands in for the CPU kernel of an operator that has none, or one that differs from CUDA's.
using Adapter = Stack (*)(const Arguments&);
void adapt(const char* name, const char* overload, Adapter adapter);

// Defines torch.ops.ghostgpu.NAME as a CUDA operator.
void offer(const char* signature, Adapter adapter);

// ---- Called in this order. ----

void install_runtime();
void install_operators();
void install_adapters();
void install_kernels();
void install_dry_host();

}  // namespace ghostgpu
