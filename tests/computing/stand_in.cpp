// A back end in the place of MPS. Its memory is its own and its kernels are the CPU's. Like MPS,
// it has no float64.
#include <ATen/EmptyTensor.h>
#include <ATen/native/CPUFallback.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/view_native.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <torch/library.h>

namespace {

using at::Tensor;
using c10::IntArrayRef;
using std::optional;

constexpr c10::DispatchKeySet kKeys(c10::DispatchKey::MPS);
std::string calls;
size_t most_bytes = SIZE_MAX;

struct Memory final : c10::Allocator {
  c10::DataPtr allocate(size_t size) override {
    TORCH_CHECK(size <= most_bytes, "the stand-in is out of memory");
    void *address = std::malloc(size + 1);
    return {address, address, std::free, {c10::kMPS, 0}};
  }
  void copy_data(void *to, const void *from, size_t size) const override {
    default_copy_data(to, from, size);
  }
} memory;

c10::ScalarType taken(optional<c10::ScalarType> dtype) {
  TORCH_CHECK_TYPE(dtype != c10::kDouble, "the stand-in has no float64");
  return dtype.value_or(c10::kFloat);
}

Tensor empty(IntArrayRef sizes, optional<c10::ScalarType> dtype, optional<c10::Layout>,
             optional<c10::Device>, optional<bool>, optional<c10::MemoryFormat> format) {
  return at::detail::empty_generic(sizes, &memory, kKeys, taken(dtype), format);
}

Tensor empty_strided(IntArrayRef sizes, IntArrayRef strides, optional<c10::ScalarType> dtype,
                     optional<c10::Layout>, optional<c10::Device>, optional<bool>) {
  return at::detail::empty_strided_generic(sizes, strides, &memory, kKeys, taken(dtype));
}

Tensor on_host(const Tensor &tensor) {
  return tensor.is_cpu() ? tensor
                         : at::from_blob(tensor.data_ptr(), tensor.sizes(), tensor.strides(),
                                         tensor.options().device(c10::kCPU));
}

Tensor &copy(Tensor &to, const Tensor &from, bool) {
  on_host(to).copy_(on_host(from));
  return to;
}

Tensor copy_and_resize(const Tensor &from, const Tensor &to) {
  if (from.sizes() != to.sizes())
    to.unsafeGetTensorImpl()->shallow_copy_from(to.new_empty(from.sizes()).getIntrusivePtr());
  return to.copy_(from);
}

void compute(const c10::OperatorHandle &op, torch::jit::Stack *stack) {
  calls += op.operator_name().name.substr(std::strlen("aten::")) + " ";
  at::native::cpu_fallback(op, stack);
}

C10_REGISTER_GUARD_IMPL(MPS, c10::impl::NoOpDeviceGuardImpl<c10::kMPS>);

TORCH_LIBRARY_IMPL(_, MPS, library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<compute>());
}

TORCH_LIBRARY_IMPL(aten, MPS, library) {
  library.impl("empty.memory_format", empty);
  library.impl("empty_strided", empty_strided);
  library.impl("copy_", copy);
  library.impl("_copy_from_and_resize", copy_and_resize);
  library.impl("as_strided", at::native::as_strided_tensorimpl);
  library.impl("view", at::native::view);
  for (const char *name : {"convolution", "convolution_backward"})
    library.impl(name, torch::CppFunction::makeFromBoxedFunction<compute>());
}

}  // namespace

// The names of the operators that it has run since the last call.
extern "C" const char *take_calls() {
  static std::string given;
  given = std::exchange(calls, "");
  return given.c_str();
}

extern "C" void limit_memory(size_t bytes) { most_bytes = bytes; }
