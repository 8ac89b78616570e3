// Reductions. Their results are contiguous, whatever the input's layout.
#include "kernels.hpp"

namespace ghostgpu {
namespace {

struct Reduction {
  Attempt& attempt;
  const Tensor& input;
  gg_reduction kind = attempt.rule<gg_reduction>();
  double parameter = 0;
  c10::DimVector kept, sizes;  // the result's, with the reduced axes and as returned

  // No dimensions mean all of them. Empty inputs have many errors and warnings, and are declined.
  bool over(at::OptionalIntArrayRef dims, bool keepdim) {
    if (!attempt.on(input) || !input.numel() ||
        !wins(input.numel(), gg_reduce_limit(kind, dtype_of(input.scalar_type()))))
      return false;
    if (kind >= GG_REDUCE_MEAN && !input.is_floating_point()) return false;
    uint64_t reduced = 0;
    for (const int64_t dim : dims.value_or(IntArrayRef())) {
      const auto axis = axis_of(dim, input);
      if (!axis || reduced >> *axis & 1) return false;
      reduced |= uint64_t{1} << *axis;
    }
    for (int64_t axis = 0; axis < input.dim(); axis++) {
      const bool stays = reduced && !(reduced >> axis & 1);
      kept.push_back(stays ? input.size(axis) : 1);
      if (stays || keepdim) sizes.push_back(kept.back());
    }
    return true;
  }

  void fill(const Tensor& result, gg_reduction by) const {
    int64_t strides[GG_MAX_RANK], stride = 1;
    for (size_t i = kept.size(); i--; stride *= kept[i]) strides[i] = stride;
    const gg_tensor in = input_of(input), own = input_of(result);
    const gg_tensor out{own.data, own.dtype, in.rank, kept.data(), strides};
    check(gg_reduce(attempt.target(), by, &out, &in, parameter));
  }

  Tensor run(ScalarType dtype) const {
    Tensor result = attempt.result(sizes, dtype);
    fill(result, kind);
    return result;
  }

  // The input would first be converted to `dtype`, so only those that change no value are taken.
  Tensor run_as(std::optional<ScalarType> dtype) const {
    const ScalarType own = input.scalar_type(),
                     usual = input.is_floating_point() ? own : c10::kLong;
    const bool widens = c10::isReducedFloatingType(own) && dtype == c10::kFloat;
    return !dtype || dtype == usual || widens ? run(dtype.value_or(usual)) : Tensor();
  }
};

Tensor total_over(Attempt& attempt, const Tensor& self, at::OptionalIntArrayRef dims, bool keepdim,
                  std::optional<ScalarType> dtype) {
  Reduction reduction{attempt, self};
  return reduction.over(dims, keepdim) ? reduction.run_as(dtype) : Tensor();
}

Tensor total_along(Attempt& attempt, const Tensor& self, int64_t dim, bool keepdim,
                   std::optional<ScalarType> dtype) {
  return total_over(attempt, self, IntArrayRef(dim), keepdim, dtype);
}

Tensor total(Attempt& attempt, const Tensor& self, std::optional<ScalarType> dtype) {
  return total_over(attempt, self, std::nullopt, false, dtype);
}

Tensor extreme_over(Attempt& attempt, const Tensor& self, IntArrayRef dims, bool keepdim) {
  Reduction reduction{attempt, self};
  return reduction.over(dims, keepdim) ? reduction.run(self.scalar_type()) : Tensor();
}

Tensor extreme(Attempt& attempt, const Tensor& self) {
  return extreme_over(attempt, self, {}, false);
}

std::tuple<Tensor, Tensor> extreme_and_position(Attempt& attempt, const Tensor& self, int64_t dim,
                                                bool keepdim) {
  Reduction reduction{attempt, self};
  if (!reduction.over(IntArrayRef(dim), keepdim)) return {};
  Tensor results[2];
  attempt.results(reduction.sizes, {}, {self.scalar_type(), c10::kLong}, results);
  reduction.fill(results[0], reduction.kind == GG_REDUCE_ARGMAX ? GG_REDUCE_MAX : GG_REDUCE_MIN);
  reduction.fill(results[1], reduction.kind);
  return {results[0], results[1]};
}

Tensor position(Attempt& attempt, const Tensor& self, std::optional<int64_t> dim, bool keepdim) {
  Reduction reduction{attempt, self};
  const bool fits = self.scalar_type() != c10::kBool &&
                    reduction.over(dim ? IntArrayRef(*dim) : IntArrayRef(), keepdim);
  return fits ? reduction.run(c10::kLong) : Tensor();
}

Tensor norm(Attempt& attempt, const Tensor& self, const Scalar& order, at::OptionalIntArrayRef dims,
            bool keepdim, std::optional<ScalarType> dtype) {
  constexpr int64_t kMostPowers = 256;  // each is a call of libm
  Reduction reduction{attempt, self};
  if (!scalar_for(order, c10::kDouble) || !reduction.over(dims, keepdim)) return {};
  const double p = reduction.parameter = order.toDouble();
  // PyTorch takes the norm of single items as their size, which cannot overflow.
  if (self.numel() == c10::multiply_integers(reduction.kept)) return {};
  return p == 0 || p == 1 || p == 2 || std::isinf(p) || wins(self.numel(), kMostPowers)
             ? reduction.run_as(dtype)
             : Tensor();
}

Tensor spread(Attempt& attempt, const Tensor& self, at::OptionalIntArrayRef dims,
              const std::optional<Scalar>& correction, bool keepdim) {
  Reduction reduction{attempt, self};
  if (!scalar_for(correction.value_or(1), c10::kDouble) || !reduction.over(dims, keepdim))
    return {};
  reduction.parameter = correction.value_or(1).toDouble();
  const int64_t each = self.numel() / c10::multiply_integers(reduction.kept);
  // Without a degree of freedom there is a warning to give.
  return static_cast<double>(each) > reduction.parameter ? reduction.run(self.scalar_type())
                                                         : Tensor();
}

template <gg_reduction kKind>
constexpr gg_reduction kRule = kKind;

}  // namespace

void install_reductions() {
  direct("sum.dim_IntList", total_over, &kRule<GG_REDUCE_SUM>);
  direct("mean.dim", total_over, &kRule<GG_REDUCE_MEAN>);
  direct("prod", total, &kRule<GG_REDUCE_PROD>);
  direct("prod.dim_int", total_along, &kRule<GG_REDUCE_PROD>);
  direct("max", extreme, &kRule<GG_REDUCE_MAX>);
  direct("min", extreme, &kRule<GG_REDUCE_MIN>);
  direct("amax", extreme_over, &kRule<GG_REDUCE_MAX>);
  direct("amin", extreme_over, &kRule<GG_REDUCE_MIN>);
  direct("max.dim", extreme_and_position, &kRule<GG_REDUCE_ARGMAX>);
  direct("min.dim", extreme_and_position, &kRule<GG_REDUCE_ARGMIN>);
  direct("argmax", position, &kRule<GG_REDUCE_ARGMAX>);
  direct("argmin", position, &kRule<GG_REDUCE_ARGMIN>);
  direct("linalg_vector_norm", norm, &kRule<GG_REDUCE_NORM>);
  direct("var.correction", spread, &kRule<GG_REDUCE_VAR>);
  direct("std.correction", spread, &kRule<GG_REDUCE_STD>);
}

}  // namespace ghostgpu
