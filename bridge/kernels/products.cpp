// Matrix products, through the BLAS that PyTorch itself is linked with.
#include <ATen/Context.h>
#include <ATen/EmptyTensor.h>
#include <ATen/ExpandUtils.h>
#include <ATen/Parallel.h>
#include <dlfcn.h>

#include "kernels.hpp"

namespace ghostgpu {
namespace {

// With `given` the result goes there; it may be the addend.
Tensor multiply(Attempt& attempt, const Tensor* addend, const Tensor& a, const Tensor& b,
                const Scalar& beta, const Scalar& alpha, const Tensor* given) {
  constexpr int64_t kWorthNativeHalf = 1 << 15;  // terms
  const int64_t rank = attempt.rule<int>();
  const ScalarType dtype = a.scalar_type();
  if (!attempt.on(a, b) || !a.is_floating_point() || b.scalar_type() != dtype || a.dim() != rank ||
      b.dim() != rank || a.size(-1) != b.size(-2) || (rank == 3 && a.size(0) != b.size(0)) ||
      !a.numel() || !b.numel())
    return {};
  if (!scalar_for(alpha, dtype) || !scalar_for(beta, dtype)) return {};
  if (dtype == c10::kBFloat16 && gg_host_multiplies_bf16() &&
      !wins(a.numel() * b.size(-1), kWorthNativeHalf))
    return {};
  if (computes_elsewhere() &&
      gg_is_worth_moving(static_cast<double>(a.numel()) * static_cast<double>(b.size(-1)),
                         static_cast<double>(a.numel() + b.numel())))
    return {};
  // PyTorch has a loop of its own for batches of tiny matrices.
  if (rank == 3 && a.itemsize() > 2 && a.size(1) * a.size(2) * b.size(2) < 400 &&
      !wins(a.size(0), 16))
    return {};
  c10::DimVector sizes(a.sizes());
  sizes.back() = b.size(-1);
  if (addend && !(attempt.on(*addend) && addend->scalar_type() == dtype &&
                  at::is_expandable_to(addend->sizes(), sizes)))
    return {};
  // An output that shares memory with a factor is refused by the core, after the temporaries.
  if (given && !(attempt.on(*given) && given->scalar_type() == dtype && given->sizes() == sizes &&
                 !given->is_alias_of(a) && !given->is_alias_of(b)))
    return {};

  note_math_settings();
  if (given) attempt.allocate_temporaries();
  const Tensor result = given ? *given : attempt.result(sizes, dtype);
  const gg_tensor out = output_of(result), left = input_of(a), right = input_of(b);
  const gg_tensor added = addend ? input_of(*addend) : gg_tensor{};
  const bool in_tf32 = dtype == c10::kFloat && a.size(-2) > 1 && b.size(-1) > 1 &&
                       allows_tf32(false) && gg_card_has_tf32(attempt.device());
  const gg_status status = (in_tf32 ? gg_matmul_tf32 : gg_matmul)(
      attempt.target(), &out, &left, &right, addend ? &added : nullptr, alpha.toDouble(),
      beta.toDouble());
  return accepted(status) ? result : Tensor();
}

Tensor product(Attempt& attempt, const Tensor& a, const Tensor& b) {
  return multiply(attempt, nullptr, a, b, 0, 1, nullptr);
}

Tensor* product_out(Attempt& attempt, const Tensor& a, const Tensor& b, Tensor& out) {
  return multiply(attempt, nullptr, a, b, 0, 1, &out).defined() ? &out : nullptr;
}

Tensor sum_of_product(Attempt& attempt, const Tensor& addend, const Tensor& a, const Tensor& b,
                      const Scalar& beta, const Scalar& alpha) {
  return multiply(attempt, &addend, a, b, beta, alpha, nullptr);
}

Tensor* sum_of_product_out(Attempt& attempt, const Tensor& addend, const Tensor& a, const Tensor& b,
                           const Scalar& beta, const Scalar& alpha, Tensor& out) {
  return multiply(attempt, &addend, a, b, beta, alpha, &out).defined() ? &out : nullptr;
}

Tensor* add_product(Attempt& attempt, Tensor& self, const Tensor& a, const Tensor& b,
                    const Scalar& beta, const Scalar& alpha) {
  return sum_of_product_out(attempt, self, a, b, beta, alpha, self);
}

gg_gemm* gemms[2];
int (*set_mkl_threads)(int);
void (*onednn_product)(const Tensor&, const Tensor&, const Tensor&, float beta, float alpha);

// The transpose of what BLAS means.
Tensor matrix_at(const void* data, const char* order, int64_t rows, int64_t columns, int pitch) {
  const auto strides =
      *order == 'n' ? std::array<int64_t, 2>{pitch, 1} : std::array<int64_t, 2>{1, pitch};
  const size_t size = at::detail::computeStorageNbytes({rows, columns}, strides, sizeof(float));
  Tensor matrix = tensor_over({const_cast<void*>(data), c10::kCPU}, size, c10::kFloat,
                              c10::DispatchKeySet(c10::DispatchKey::CPU));
  matrix.unsafeGetTensorImpl()->set_sizes_and_strides({rows, columns}, strides);
  return matrix;
}

// It would copy a factor that has gaps, and round them all if the CPU's settings allow that. In
// PyTorch 2.10 it overlooks the gaps in a column of results.
bool multiplied_by_onednn(const Tensor& out, const Tensor& a, const Tensor& b, float alpha,
                          float beta) {
  const at::Context& context = at::globalContext();
  if (alpha != 1 || (beta != 0 && beta != 1) || !context.userEnabledMkldnn() ||
      !out.is_contiguous() || !a.is_non_overlapping_and_dense() ||
      !b.is_non_overlapping_and_dense() ||
      context.float32Precision(at::Float32Backend::MKLDNN, at::Float32Op::MATMUL) ==
          at::Float32Precision::BF16)
    return false;
  onednn_product(a, b, out, beta, alpha);
  return true;
}

// MKL wakes its threads for any product. They then spin, which slows down all that follows.
template <int kWhich>
void gemm(const char* order_a, const char* order_b, const int* m, const int* n, const int* k,
          const void* alpha, const void* a, const int* lda, const void* b, const int* ldb,
          const void* beta, void* c, const int* ldc) {
  constexpr double kWorthThreads = 1 << 18;  // terms
  at::internal::lazy_init_num_threads();     // BLAS has a thread count for each calling thread
  if (kWhich == 0 && onednn_product && gg_onednn_beats_mkl(int64_t{*m} * *n, *k) &&
      multiplied_by_onednn(matrix_at(c, "n", *n, *m, *ldc), matrix_at(b, order_b, *n, *k, *ldb),
                           matrix_at(a, order_a, *k, *m, *lda), *static_cast<const float*>(alpha),
                           *static_cast<const float*>(beta)))
    return;
  const bool alone = set_mkl_threads && static_cast<double>(*m) * *n * *k < kWorthThreads;
  const int usual = alone ? set_mkl_threads(1) : 0;
  gemms[kWhich](order_a, order_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
  if (alone) set_mkl_threads(usual);
}

// A lookup in PyTorch's library also searches those that it depends on, and no others.
bool lend_blas() {
  Dl_info torch;
  if (!dladdr(reinterpret_cast<void*>(&c10::Dispatcher::realSingleton), &torch)) return false;
  void* library = dlopen(torch.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  gemms[0] = reinterpret_cast<gg_gemm*>(dlsym(library, "sgemm_"));
  gemms[1] = reinterpret_cast<gg_gemm*>(dlsym(library, "dgemm_"));
  set_mkl_threads = reinterpret_cast<int (*)(int)>(dlsym(library, "MKL_Set_Num_Threads_Local"));
  if (set_mkl_threads && at::hasMKLDNN())
    onednn_product = reinterpret_cast<decltype(onednn_product)>(
        dlsym(library, "_ZN2at6native13mkldnn_matmulERKNS_6TensorES3_S3_ff"));
  gg_set_blas(gemm<0>, gemm<1>);
  return gemms[0] && gemms[1];
}

}  // namespace

void install_products() {
  static constexpr int kMatrix = 2, kBatch = 3;
  if (!lend_blas()) return;
  for (const auto* rank : {&kMatrix, &kBatch}) {
    const std::string plain = rank == &kMatrix ? "mm" : "bmm",
                      adding = rank == &kMatrix ? "addmm" : "baddbmm";
    direct(plain, product, rank);
    direct(plain + ".out", product_out, rank);
    direct(adding, sum_of_product, rank);
    direct(adding + ".out", sum_of_product_out, rank);
    direct(adding + "_", add_product, rank);
  }
}

}  // namespace ghostgpu
