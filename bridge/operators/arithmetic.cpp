// Giving a CPU kernel the card's arithmetic: TF32, sums in half precision, and division by zero.
#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/native/Resize.h>
#include <ATen/ops/result_type.h>
#include <c10/util/ScopeExit.h>

#include "operators.hpp"

namespace ghostgpu {
namespace {

at::Tensor rounded_to_tf32(const at::Tensor& tensor) {
  const at::Tensor dense = tensor.is_non_overlapping_and_dense() ? tensor : tensor.contiguous();
  at::Tensor rounded = dense.new_empty_strided(dense.sizes(), dense.strides());
  gg_round_to_tf32(rounded.data_ptr<float>(), dense.resolve_neg().const_data_ptr<float>(),
                   dense.numel());
  return rounded;
}

}  // namespace

bool allows_tf32(bool convolves) {
  const at::Context& context = at::globalContext();
  const bool allowed =
      convolves ? context.userEnabledCuDNN() && context.allowTF32CuDNN(at::Float32Op::CONV)
                : context.float32Precision(at::Float32Backend::CUDA, at::Float32Op::MATMUL) ==
                          at::Float32Precision::TF32 &&
                      !at::NoTF32Guard::should_disable_tf32();
  return allowed && !gg_tf32_is_overridden();
}

// The gradient of a convolution's bias is a plain sum, and keeps all of its bits.
void run_in_tf32(const Operator& op, Stack& stack, Run run) {
  const at::Tensor first = stack[0].toTensor();
  for (size_t i = 0; i < stack.size(); i++)
    if (has_bit(op.facts->factors, i) && stack[i].toTensor().scalar_type() == c10::kFloat)
      stack[i] = rounded_to_tf32(stack[i].toTensor());
  const bool sums_bias = stack.back().isBoolList() && stack.back().toBoolList()[2];
  if (!sums_bias || !first.numel()) return run();
  const auto wanted = stack.back().toBoolList();
  stack.back() = c10::List<bool>({wanted[0], wanted[1], false});
  run();
  c10::DimVector others;
  for (int64_t dim = 0; dim < first.dim(); dim++)
    if (dim != 1) others.push_back(dim);
  stack[2] = first.sum(others);
}

void run_scan(const Operator& op, Stack& stack, Run run) {
  if (!op.schema().is_mutable() || !stack.back().isTensor()) return run();
  const at::Tensor self = stack[0].toTensor(), out = stack.back().toTensor();
  const auto dim = stack[1].toInt();
  const auto dtype = stack[2].toOptional<c10::ScalarType>().value_or(out.scalar_type());
  if ((dtype != c10::kHalf && dtype != c10::kBFloat16) || dtype != out.scalar_type() ||
      !self.numel() || dim < -self.dim() || dim >= self.dim() || out.sizes() != self.sizes())
    return run();
  const at::Tensor items = self.new_empty(self.sizes(), dtype).copy_(self);
  const gg_value described = value_of(items);
  gg_host_scan_halves(&described.tensor, static_cast<int>(dim < 0 ? dim + self.dim() : dim),
                      op.name == "aten::cumprod");
  stack = {out.copy_(items)};
}

// OpenMP's count is the calling thread's own, where PyTorch's setting is everybody's.
void run_on_one_thread(Run run) {
  static const auto set = reinterpret_cast<void (*)(int)>(torch_symbol("omp_set_num_threads"));
  if (!set) return run();
  const auto restore = c10::make_scope_exit([usual = at::get_num_threads()] { set(usual); });
  set(1);
  run();
}

// PyTorch's tests expect all bits set, but only the lower 32 if a long is not negative.
void run_division(const Operator& op, Stack& stack, Run run) {
  if (!stack[0].isTensor() || !stack[1].isTensor()) return run();
  const at::Tensor dividend = stack[0].toTensor(), divisor = stack[1].toTensor();
  const c10::ScalarType dtype = at::result_type(dividend, divisor);
  const bool is_true_division = op.name == "aten::div" && !stack[2 % stack.size()].isString();
  if (!c10::isIntegralType(dtype, false) || is_true_division || divisor.gt(0).all().item<bool>())
    return run();
  const at::Tensor zeros = divisor.eq(0);
  // The least integer over -1 would stop the processor. A card's quotient wraps to that over 1.
  const bool can_overflow =
      dividend.scalar_type() == dtype && c10::elementSize(dtype) >= 4 && dividend.is_signed();
  const at::Tensor overflows =
      can_overflow && divisor.eq(-1).any().item<bool>()
          ? dividend.eq(dtype == c10::kInt ? INT32_MIN : INT64_MIN).logical_and(divisor.eq(-1))
          : zeros;
  const bool has_zeros = zeros.any().item<bool>();
  if (!has_zeros && !overflows.any().item<bool>()) return run();
  const at::Tensor short_ones = zeros.logical_and(dividend.ge(0));
  stack[1] = divisor.to(dtype).where(zeros.logical_or(overflows).logical_not(), 1);
  run();
  const at::Tensor& result = stack[0].toTensor();
  result.masked_fill_(zeros, dtype == c10::kByte ? UINT8_MAX : -1);
  if (dtype == c10::kLong && result.scalar_type() == dtype)
    result.masked_fill_(short_ones, int64_t{UINT32_MAX});
  if (has_zeros && result.numel()) gg_warn_undefined(op.name.c_str(), "divides an integer by zero");
}

}  // namespace ghostgpu
