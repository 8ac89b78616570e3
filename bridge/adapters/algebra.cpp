// Options and dtypes of CUDA's linear algebra and histograms that the CPU's kernels lack.
#include <ATen/Context.h>
#include <ATen/ops/_linalg_svd.h>
#include <ATen/ops/linalg_lstsq.h>
#include <ATen/ops/linalg_lu_factor_ex.h>
#include <ATen/ops/linalg_qr.h>
#include <ATen/ops/lu_unpack.h>
#include <ATen/ops/tril_indices_ops.h>
#include <ATen/ops/triu_indices_ops.h>

#include "adapters.hpp"

namespace ghostgpu {
namespace {

// cuSOLVER's drivers differ only in speed and rounding.
Stack singular_values(const Arguments& arguments) {
  const std::string driver = arguments["driver"].toOptional<std::string>().value_or("gesvd");
  TORCH_CHECK(driver == "gesvd" || driver == "gesvdj" || driver == "gesvda",
              "torch.linalg.svd: unknown svd driver ", driver);
  const auto [u, s, vh] = at::_linalg_svd(
      arguments.tensor("A"), arguments["full_matrices"].toBool(), arguments["compute_uv"].toBool());
  return {u, s, vh};
}

// The CPU's default driver copes with deficient rank, and CUDA's only one does not.
Stack least_squares(const Arguments& arguments) {
  TORCH_CHECK(arguments["driver"].toOptional<std::string>().value_or("gels") == "gels",
              "torch.linalg.lstsq: `driver` other than `gels` is not supported on CUDA");
  const at::Tensor a = arguments.tensor("self"), b = arguments.tensor("b");
  const auto solve = [&](const at::Tensor& matrix) -> Stack {
    const auto [solution, residuals, rank, values] =
        at::linalg_lstsq(matrix, b, arguments["rcond"].toOptional<double>(), "gels");
    return {solution, residuals, rank, values};
  };
  // CUDA divides by the zeros on the diagonal of R.
  const auto solve_deficient = [&]() {
    gg_warn_undefined("aten::linalg_lstsq", "gets a matrix without full rank");
    const at::Tensor r = std::get<1>(at::linalg_qr(a.size(-2) < a.size(-1) ? a.mH() : a, "r"));
    const at::Tensor lacks = r.diagonal(0, -2, -1).eq(0).any(-1, true).unsqueeze(-1);
    Stack results = solve(a.new_ones({a.size(-2), a.size(-1)}).triu_().tril_().where(lacks, a));
    const at::Tensor& solution = results[0].toTensor();
    solution.masked_fill_(solution.dim() < a.dim() ? lacks.squeeze(-1) : lacks, NAN);
    return results;
  };
  try {
    Stack results = solve(a);
    // LAPACK lets a matrix of zeros pass.
    const bool has_zeros = !a.is_meta() && a.numel() && !a.flatten(-2).any(-1).all().item<bool>();
    return has_zeros ? solve_deficient() : results;
  } catch (const c10::LinAlgError&) {
    return solve_deficient();
  }
}

Stack lu_factors(const Arguments& arguments) {
  const at::Tensor matrices = arguments.tensor("A");
  const bool checks = arguments["check_errors"].toOptional<bool>().value_or(false),
             pivots = arguments["pivot"].toBool();
  const auto [lu, order, info] = at::linalg_lu_factor_ex(matrices, true, checks && pivots);
  if (pivots) return {lu, order, info};
  lu.copy_(matrices);
  info.zero_();
  for (int64_t k = 0; k < order.size(-1); k++) {
    const at::Tensor row = lu.narrow(-2, k, 1), below = lu.slice(-2, k + 1),
                     pivot = row.narrow(-1, k, 1), is_zero = pivot.eq(0);
    const at::Tensor factors = below.narrow(-1, k, 1).div_(pivot.masked_fill(is_zero, 1));
    below.slice(-1, k + 1).addcmul_(factors, row.slice(-1, k + 1), -1);
    order.select(-1, k).fill_(k + 1);
    info.masked_fill_(is_zero.view(info.sizes()).logical_and(info.eq(0)), k + 1);
  }
  TORCH_CHECK_LINALG(!checks || !info.any().item<bool>(),
                     "torch.linalg.lu_factor: a pivot is zero, and using it on lu_solve would "
                     "result in a division by zero");
  return {lu, order, info};
}

Stack lu_matrices(const Arguments& arguments) {
  const Stack factors = lu_factors(arguments);
  const auto [p, l, u] = at::lu_unpack(factors[0].toTensor(), factors[1].toTensor(), true,
                                       arguments["pivot"].toBool());
  return {p, l, u};
}

// Mixtures of experts count their tokens with this, and only on CUDA as integers.
Stack histogram(const Arguments& arguments) {
  const at::Tensor given = arguments.tensor("self");
  const int64_t bins = arguments["bins"].toInt();
  const c10::Scalar least = arguments["min"].toScalar(), most = arguments["max"].toScalar();
  if (!c10::isIntegralType(given.scalar_type(), false)) {
    at::globalContext().alertNotDeterministic("_histc_cuda with floating point input");
    return {given.histc(bins, least, most)};
  }
  TORCH_CHECK(bins > 0, "bins must be > 0");
  if (given.is_meta()) return {given.new_empty({bins})};
  const at::Tensor items = given.to(c10::kLong).flatten();
  int64_t low = least.toLong(), high = most.toLong();
  if (low == high && items.numel()) {
    low = items.min().item<int64_t>();
    high = items.max().item<int64_t>();
  }
  if (low == high) low--, high++;
  TORCH_CHECK(low < high, "max must be larger than min");
  const at::Tensor inside = items.masked_select(items.ge(low).logical_and_(items.le(high)));
  const at::Tensor places = inside.sub_(low).mul_(bins).floor_divide_(high - low);
  return {places.clamp_max_(bins - 1).bincount({}, bins).to(given.scalar_type())};
}

// The CPU's kernel takes no complex numbers.
Stack sum_without_nans(const Arguments& arguments) {
  const at::Tensor given = arguments.tensor("self");
  const auto dims =
      arguments["dim"].toOptional<std::vector<int64_t>>().value_or(std::vector<int64_t>());
  const bool keeps = arguments["keepdim"].toBool();
  const auto dtype = arguments["dtype"].toOptional<c10::ScalarType>();
  return {given.is_complex() ? given.masked_fill(given.isnan(), 0).sum(dims, keeps, dtype)
                             : given.nansum(dims, keeps, dtype)};
}

// Only a result that has items needs a kernel for its dtype.
Stack triangle_indices(const Arguments& arguments) {
  const std::string name = arguments.schema.name().substr(std::strlen("aten::"));
  const auto dtype = arguments["dtype"].toOptional<c10::ScalarType>().value_or(c10::kLong);
  const bool has_kernel = dtype == c10::kInt || dtype == c10::kLong;
  const auto make =
      name == "tril_indices" ? at::_ops::tril_indices::call : at::_ops::triu_indices::call;
  const at::Tensor indices = make(arguments["row"].toInt(), arguments["col"].toInt(),
                                  arguments["offset"].toInt(), has_kernel ? dtype : c10::kLong,
                                  arguments["layout"].toOptional<c10::Layout>(), c10::kCPU, {});
  TORCH_CHECK_NOT_IMPLEMENTED(has_kernel || !indices.numel(), '"', name,
                              "_cuda\" not implemented for '", dtype, "'");
  return {indices.to(dtype)};
}

}  // namespace

void install_algebra() {
  for (const char* name : {"tril_indices", "triu_indices"}) adapt(name, "", triangle_indices);
  adapt("nansum", "", sum_without_nans);
  adapt("_linalg_svd", "U", singular_values);
  adapt("linalg_lstsq", "out", least_squares);
  adapt("linalg_lu_factor_ex", "out", lu_factors);
  adapt("linalg_lu", "out", lu_matrices);
  for (const char* overload : {"", "out"}) adapt("histc", overload, histogram);
}

}  // namespace ghostgpu
