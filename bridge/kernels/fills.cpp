// Fills, and the out= overloads that PyTorch's ranges and identity matrices go through.
#include <ATen/native/RangeUtils.h>

#include "kernels.hpp"

namespace ghostgpu {
namespace {

Tensor* fill(Attempt& attempt, Tensor& self, const Scalar& value) {
  const auto scalar = attempt.on(self) ? scalar_for(value, self.scalar_type()) : std::nullopt;
  if (!scalar) return nullptr;
  const gg_tensor out = output_of(self);
  return accepted(gg_fill(attempt.target(), &out, *scalar)) ? &self : nullptr;
}

Tensor* zero(Attempt& attempt, Tensor& self) { return fill(attempt, self, 0); }

// An output that has items of another shape gets a warning, from the generic path.
std::optional<gg_tensor> shaped(Attempt& attempt, const Tensor& out, IntArrayRef sizes) {
  if (!attempt.on(out) || (out.numel() && out.sizes() != sizes)) return {};
  if (out.sizes() != sizes) out.resize_(sizes);
  return output_of(out);
}

Tensor* arange(Attempt& attempt, const Scalar& start, const Scalar& end, const Scalar& step,
               Tensor& result) {
  const ScalarType dtype = result.scalar_type();
  const auto first = scalar_for(start, dtype), gap = scalar_for(step, dtype);
  if (dtype == c10::kBool || !first || !gap || !scalar_for(end, dtype)) return nullptr;
  const int64_t count = dtype == c10::kLong
                            ? at::native::compute_arange_size<int64_t>(start, end, step)
                            : at::native::compute_arange_size<double>(start, end, step);
  const auto out = shaped(attempt, result, count);
  return out && accepted(gg_arange(attempt.target(), &*out, *first, *gap)) ? &result : nullptr;
}

// Other dtypes round their ends and steps in ways of their own.
std::optional<gg_tensor> spaced(Attempt& attempt, const Scalar& start, const Scalar& end,
                                int64_t steps, const Tensor& out) {
  const ScalarType dtype = out.scalar_type();
  if (dtype != c10::kFloat && dtype != c10::kDouble) return {};
  if (steps < 0 || !scalar_for(start, dtype) || !scalar_for(end, dtype)) return {};
  return shaped(attempt, out, steps);
}

Tensor* linspace(Attempt& attempt, const Scalar& start, const Scalar& end, int64_t steps,
                 Tensor& result) {
  const auto out = spaced(attempt, start, end, steps, result);
  return out && accepted(gg_linspace(attempt.target(), &*out, start.toDouble(), end.toDouble()))
             ? &result
             : nullptr;
}

Tensor* logspace(Attempt& attempt, const Scalar& start, const Scalar& end, int64_t steps,
                 double base, Tensor& result) {
  const auto out = spaced(attempt, start, end, steps, result);
  return out && accepted(
                    gg_logspace(attempt.target(), &*out, start.toDouble(), end.toDouble(), base))
             ? &result
             : nullptr;
}

Tensor* eye(Attempt& attempt, int64_t rows, int64_t columns, Tensor& result) {
  const auto out =
      rows >= 0 && columns >= 0 ? shaped(attempt, result, {rows, columns}) : std::nullopt;
  return out && accepted(gg_eye(attempt.target(), &*out)) ? &result : nullptr;
}

Tensor* square_eye(Attempt& attempt, int64_t rows, Tensor& result) {
  return eye(attempt, rows, rows, result);
}

}  // namespace

void install_fills() {
  direct("fill_.Scalar", fill);
  direct("zero_", zero);
  direct("arange.start_out", arange);
  direct("linspace.out", linspace);
  direct("logspace.out", logspace);
  direct("eye.m_out", eye);
  direct("eye.out", square_eye);
}

}  // namespace ghostgpu
