// Direct kernels: the core's own, in front of the generic path. Each looks at a call and either
// does all of it, or declines before it has allocated anything. Errors are left to the generic
// path.
#pragma once

#include <ghostgpu_kernels.h>

#include "bridge.hpp"

namespace ghostgpu {

using at::Scalar;
using at::Tensor;
using c10::IntArrayRef;
using c10::ScalarType;

// ---- direct.cpp ----

// The device, or -1 for a tensor that kernels cannot take as it is: one of another layout or dtype,
// with a lazy negation or a Python subclass, or without memory.
int plain_device(const Tensor& tensor);

// These borrow the tensor's sizes and strides.
gg_tensor input_of(const Tensor& tensor);
gg_tensor output_of(const Tensor& tensor);  // ends copy-on-write

// Nothing for a complex or symbolic number.
std::optional<gg_scalar> number_of(const Scalar& scalar);
inline double real_of(gg_scalar number) {
  return number.is_integer ? static_cast<double>(number.integer) : number.real;
}

// Whether PyTorch takes the number for that dtype as it is; and the number if so.
bool fits(gg_scalar number, ScalarType dtype);
std::optional<gg_scalar> scalar_for(const Scalar& scalar, ScalarType dtype);

// Nothing for a dimension that the tensor does not have.
std::optional<int> axis_of(int64_t dim, const Tensor& tensor);

// Whether to take a call with that many items, if the CPU kernel is faster above `limit`.
bool wins(int64_t items, int64_t limit);
constexpr int64_t kAlways = INT64_MAX;

// False if the core refused the call, and so has done nothing.
bool accepted(gg_status status);

// An operator that has a direct kernel.
struct Served : c10::OperatorKernel {
  Served();
  ~Served() override;

  const c10::OperatorHandle& handle() const;

  std::optional<c10::OperatorHandle> found;
  c10::KernelFunction generic;
  const gg_operator* facts = nullptr;
  const char* name = nullptr;
  bool is_structured = false;
  const void* rule = nullptr;  // tells apart the operators that share a function
};

// Serves the operator, if this PyTorch has it. `name` is "add" or "add.Tensor".
void install(std::string_view name, const void* rule, Served* served,
             c10::KernelFunction::InternalBoxedKernelFunction* boxed, void* unboxed);

// One call. It allocates as the generic path does, among the CUDA kernel's scratch.
class Attempt {
 public:
  explicit Attempt(const Served& served) : served_(served) {}

  template <class Rule>
  const Rule& rule() const {
    return *static_cast<const Rule*>(served_.rule);
  }

  // Chooses the device; false if any of the tensors is not plain, or is on another.
  bool on(const Tensor& tensor);
  template <class... Rest>
  bool on(const Tensor& tensor, const Rest&... rest) {
    return on(tensor) && on(rest...);
  }

  gg_target target() const { return {stream_, served_.name}; }
  c10::DeviceIndex device() const { return device_; }

  // The operator's results, of one shape. Without strides they are contiguous.
  Tensor result(IntArrayRef sizes, ScalarType dtype, IntArrayRef strides = {});
  void results(IntArrayRef sizes, IntArrayRef strides, c10::ArrayRef<ScalarType> dtypes,
               Tensor* out);

  // For an operator that writes into an argument.
  void allocate_temporaries();

  // Keeps the arguments, for an operator whose facts look at them.
  void describe(std::initializer_list<gg_value> arguments);

 private:
  void allocate(gg_result* results, size_t count);

  const Served& served_;
  c10::DeviceIndex device_ = -1;
  gg_stream* stream_ = nullptr;
  size_t value_count_ = 0;
  gg_value values_[8];  // the arguments, and then the results
};

gg_value value_of(const Scalar& scalar);
gg_value value_of(IntArrayRef integers);
inline gg_value value_of(at::OptionalIntArrayRef integers) {
  return integers ? value_of(*integers) : gg_value{};
}
inline gg_value value_of(const at::ITensorListRef&) { return {}; }
inline gg_value value_of(std::string_view) { return {}; }
inline gg_value value_of(const at::Generator&) { return {}; }
template <class Number>
  requires std::is_arithmetic_v<Number> || std::is_enum_v<Number>
gg_value value_of(Number number) {
  return {.kind = GG_NUMBER, .number = static_cast<double>(number)};
}
template <class Value>
gg_value value_of(const std::optional<Value>& value) {
  return value ? value_of(*value) : gg_value{};
}

// A function declines with an undefined tensor or, if it writes into an argument, with NULL.
inline bool is_done(const Tensor& result) { return result.defined(); }
inline bool is_done(const Tensor* written) { return written; }
inline bool is_done(const std::tuple<Tensor, Tensor>& results) {
  return std::get<0>(results).defined();
}

// There is one of these for each signature, not for each operator, to keep the build short.
template <class Outcome, class... Args>
struct Direct final : Served {
  using Result = std::conditional_t<std::is_pointer_v<Outcome>, Tensor&, Outcome>;
  Outcome (*function)(Attempt&, Args...) = nullptr;

  // NOLINTBEGIN(performance-unnecessary-value-param): the signature is the operator's
  __attribute__((cold, noinline)) Result fall_back(c10::DispatchKeySet keys, Args... args) const {
    return generic.call<Result, Args...>(handle(), keys, args...);
  }

  Result operator()(c10::DispatchKeySet keys, Args... args) {
    Attempt attempt(*this);
    if (gg_operator_inspects(facts)) attempt.describe({value_of(args)...});
    Outcome outcome = function(attempt, args...);
    if (C10_UNLIKELY(!is_done(outcome))) return fall_back(keys, args...);
    if constexpr (std::is_pointer_v<Outcome>)
      return *outcome;
    else
      return outcome;
  }
  // NOLINTEND(performance-unnecessary-value-param)
};

template <class Outcome, class... Args>
void direct(std::string_view name, Outcome (*function)(Attempt&, Args...),
            const void* rule = nullptr) {
  using Kernel = Direct<Outcome, Args...>;
  auto* kernel = new Kernel;
  kernel->function = function;
  install(name, rule, kernel, c10::impl::make_boxed_from_unboxed_functor<Kernel, false>::call,
          reinterpret_cast<void*>(c10::impl::wrap_kernel_functor_unboxed<Kernel>::call));
}

// ---- One for each of the other files. ----

void install_elementwise();
void install_fills();
void install_moves();
void install_products();
void install_random();
void install_reductions();

}  // namespace ghostgpu
