/* Where the core's kernels stop being faster than PyTorch's on the generic path. The figures come
 * from benchmarks/speed_kernels.py. */
#include "kernels/dtypes.h"
#include "torch/operators/operators.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__linux__)
#include <sys/auxv.h>
#endif

#define ALWAYS INT64_MAX

/* These call libm for each item, where PyTorch has vector forms. */
static bool calls_libm(gg_op op, gg_dtype dtype) {
  if (op < GG_EXP || op > GG_GELU_GRADIENT || op == GG_DIV) return false;
  return dtype == GG_F64 || op == GG_EXPM1 || (op >= GG_LOG1P && op <= GG_TAN) || op == GG_POW;
}

/* Otherwise the two are about level on large tensors, and ours stays: it has CUDA's roundings. */
int64_t gg_map_limit(gg_op op, gg_dtype dtype) {
  if (calls_libm(op, dtype)) return 256;
  if (op == GG_GELU || op == GG_GELU_GRADIENT) return 16384;
  /* Narrow integers are computed in 64 bits. */
  return gg_is_real(dtype) || dtype == GG_I64 ? ALWAYS : 2048;
}

int64_t gg_reduce_limit(gg_reduction reduction, gg_dtype dtype) {
  if (reduction >= GG_REDUCE_MAX && reduction <= GG_REDUCE_ARGMIN) return 2048;
  /* The CPU's kernel may round a half-precision total on the way. */
  bool is_wide = dtype == GG_F32 || dtype == GG_F64;
  return is_wide && reduction <= GG_REDUCE_MEAN ? 32768 : ALWAYS;
}

/* These two are estimates. A laptop's cores take a millisecond or so for the first, which a round
 * trip to its GPU costs too. Below the second, the copies take longer than the arithmetic. */
bool gg_is_worth_moving(double terms, double items) {
  return terms >= 0x1p27 && terms >= 64 * items;
}

/* A convolution is counted by its first tensor's positions, as if it had no stride. */
bool gg_call_is_worth_moving(const gg_operator *op, const gg_call *call) {
  const gg_value *left = gg_argument(call, (size_t)__builtin_ctz(op->factors)),
                 *right = gg_argument(call, (size_t)gg_log2(op->factors));
  const double first = (double)gg_items(left), last = (double)gg_items(right);
  if (!first || !last) return false;
  return gg_is_worth_moving(op->batched ? first / (double)gg_extent(left, 1) * last
                                        : first * (double)gg_extent(right, -1),
                            first + last);
}

static bool has_bf16_instructions(void) {
#if defined(__x86_64__)
  enum { AVX512_BF16 = 1 << 5 };
  unsigned a, b, c, d;
  __builtin_cpu_init();
  return __builtin_cpu_supports("avx512bw") && __get_cpuid_count(7, 1, &a, &b, &c, &d) &&
         (a & AVX512_BF16);
#elif defined(HWCAP2_BF16)
  return getauxval(AT_HWCAP2) & HWCAP2_BF16;
#else
  return false;
#endif
}

/* MKL uses AVX-512 only on Intel's processors. */
static bool has_amds_avx512(void) {
#if defined(__x86_64__)
  __builtin_cpu_init();
  return __builtin_cpu_is("amd") && __builtin_cpu_supports("avx512bw");
#else
  return false;
#endif
}

static bool multiplies_bf16, hampers_mkl;

/* Asked once: in a virtual machine each question costs microseconds. */
__attribute__((constructor)) static void ask_host(void) {
  multiplies_bf16 = has_bf16_instructions();
  hampers_mkl = has_amds_avx512();
}

bool gg_host_multiplies_bf16(void) { return multiplies_bf16; }

/* oneDNN first writes code for each new shape, which a small product would not repay. And it keeps
 * one running sum, so that a long one would be less exact than on a card, which splits it. */
bool gg_onednn_beats_mkl(int64_t results, int64_t depth) {
  return hampers_mkl && depth <= 4096 && (double)results * (double)depth >= 0x1p25;
}
