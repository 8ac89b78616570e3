/* ghostgpu's kernels: everyday operators and a card's random numbers, on strided tensors.
 *
 * Each kernel is submitted with gg_launch, so it is checked for races, can be captured, and fails
 * as that does. Descriptors are copied; the memory that they describe must be the device's, which
 * is not checked. No result depends on the number of threads or on the instruction set, unless
 * those of BLAS or libm do.
 *
 * A kernel fails before it submits anything, with:
 *   GG_ERR_INVALID_ARGUMENT  a tensor is NULL or malformed, has a rank above GG_MAX_RANK, or spans
 *                            2^63 bytes; shapes or an axis do not fit; an output repeats an item (a
 *                            stride of 0); or an output shares memory with an input, unless its
 *                            entry allows that
 *   GG_ERR_UNSUPPORTED       it is not defined for a dtype */
#ifndef GHOSTGPU_KERNELS_H
#define GHOSTGPU_KERNELS_H

#include "ghostgpu.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { GG_MAX_RANK = 64 };

/* Where a kernel goes, and what reports call it. `name` must last as long as the process; NULL
 * gives the kernel's own. */
typedef struct gg_target {
  gg_stream *stream;
  const char *name;
} gg_target;

/* `integer` if `is_integer`, else `real`. */
typedef struct gg_scalar {
  bool is_integer;
  union {
    double real;
    int64_t integer;
  };
} gg_scalar;

/* `tensor`, or `scalar` if that is NULL. */
typedef struct gg_operand {
  const gg_tensor *tensor;
  gg_scalar scalar;
} gg_operand;

/* ---- What the embedder lends ----
 * Set these before any kernel runs; the two setters are not thread-safe. */

/* Calls `task` on disjoint ranges that cover [0, count), on any threads, and returns when all are
 * done. A range shorter than `grain` is not worth a thread. It may be called from within a task. */
typedef void gg_task(void *context, int64_t begin, int64_t end);
typedef void gg_parallel_for(int64_t count, int64_t grain, gg_task *task, void *context);

/* With NULL, the default, kernels run on the calling thread. */
GG_API void gg_set_parallel_for(gg_parallel_for *parallel_for);

/* sgemm_ or dgemm_ of a BLAS with 32-bit integers. It is called from several threads at once. */
typedef void gg_gemm(const char *transpose_a, const char *transpose_b, const int *m, const int *n,
                     const int *k, const void *alpha, const void *a, const int *lda, const void *b,
                     const int *ldb, const void *beta, void *c, const int *ldc);

/* For gg_matmul. Either may be NULL, as both are at first. */
GG_API void gg_set_blas(gg_gemm *sgemm, gg_gemm *dgemm);

/* "avx512", "avx2" or "baseline" (on Arm, NEON): the best that the host has, or a lesser one that
 * GHOSTGPU_ISA names. */
GG_API const char *gg_instruction_set(void);

/* ---- Copies ---- */

/* Broadcasts `in` to the shape of `out` and converts it; the two may be the same items. Narrowing
 * rounds to nearest, by way of float32 for the 16-bit floats. Reals become integers by truncation,
 * saturating at 32 bits (64 for GG_I64 and GG_U8); integers wrap. */
GG_CHECKED gg_convert(gg_target target, const gg_tensor *out, const gg_tensor *in);

/* Joins `count` tensors along `axis`, converting as above. One launch for each. */
GG_CHECKED gg_concatenate(gg_target target, const gg_tensor *out, const gg_tensor *inputs,
                          size_t count, int axis);

/* ---- Fills ---- */

/* Sets every item to `value`, converted as above. Here `out` may repeat items. */
GG_CHECKED gg_fill(gg_target target, const gg_tensor *out, gg_scalar value);

/* Ones on the diagonal of a matrix, zeros elsewhere. */
GG_CHECKED gg_eye(gg_target target, const gg_tensor *out);

/* These fill `out` in row-major order: with start + i * step; with evenly spaced values that
 * include both ends; and with `base` to the power of those. */
GG_CHECKED gg_arange(gg_target target, const gg_tensor *out, gg_scalar start, gg_scalar step);
GG_CHECKED gg_linspace(gg_target target, const gg_tensor *out, double start, double end);
GG_CHECKED gg_logspace(gg_target target, const gg_tensor *out, double start, double end,
                       double base);

/* ---- Element-wise operators ---- */

/* The inputs are a, b, c and d. Comparisons give 0 or 1. New operators are added at the end. */
typedef enum gg_op {
  /* For integers and reals */
  GG_NEG,
  GG_ABS,
  GG_SIGN,
  GG_RELU,
  GG_ADD,
  GG_SUB,
  GG_MUL,
  GG_MAXIMUM, /* NaN if either is, as for GG_MINIMUM and GG_CLAMP */
  GG_MINIMUM,
  GG_EQ,
  GG_NE,
  GG_LT,
  GG_LE,
  GG_GT,
  GG_GE,
  GG_ADD_SCALED, /* a + b * c, rounded once */
  GG_MUL_SCALED, /* a * b * c */
  GG_CLAMP,      /* min(max(a, b), c) */
  GG_WHERE,      /* a != 0 ? b : c */
  GG_GATE,       /* a <= d ? c : b */
  GG_ADDCMUL,    /* a + b * c * d */
  /* For integers */
  GG_AND,
  GG_OR,
  GG_XOR,
  /* For reals */
  GG_FLOOR,
  GG_CEIL,
  GG_TRUNC,
  GG_ROUND, /* halves to even */
  GG_RECIPROCAL,
  GG_SQRT,
  GG_RSQRT,
  GG_EXP,
  GG_EXPM1,
  GG_LOG,
  GG_LOG1P,
  GG_LOG2,
  GG_SIN,
  GG_COS,
  GG_TAN,
  GG_TANH,
  GG_ERF,
  GG_SIGMOID,
  GG_SILU,
  GG_GELU,
  GG_GELU_TANH,
  GG_DIV,
  GG_POW,
  GG_GELU_GRADIENT, /* a * gelu'(b) */
  GG_LERP,          /* a + (b - a) * c */
  GG_ADDCDIV,       /* a + b / c * d */
  GG_OP_COUNT
} gg_op;

/* out = op(inputs), which are broadcast to its shape; any of them may be the same items as `out`.
 * They are converted to the arithmetic of `dtype`, and the result to the dtype of `out`. That
 * arithmetic is int64 for integers, float64 for GG_F64, and float32 for the other reals. Fails with
 * GG_ERR_INVALID_ARGUMENT unless `count` is the number of inputs that `op` takes. */
GG_CHECKED gg_map(gg_target target, gg_op op, gg_dtype dtype, const gg_tensor *out,
                  const gg_operand *inputs, size_t count);

/* ---- Reductions ---- */

typedef enum gg_reduction {
  GG_REDUCE_SUM,
  GG_REDUCE_PROD,
  GG_REDUCE_MAX, /* these four need at least one item; NaN wins */
  GG_REDUCE_MIN,
  GG_REDUCE_ARGMAX, /* the first such item's row-major position among the reduced axes */
  GG_REDUCE_ARGMIN,
  GG_REDUCE_MEAN, /* from here on, only for reals */
  GG_REDUCE_NORM, /* `parameter` is the order, which may be 0 or infinite */
  GG_REDUCE_VAR,  /* `parameter` is taken from the count: 1 is Bessel's correction */
  GG_REDUCE_STD,
  GG_REDUCTION_COUNT
} gg_reduction;

/* `out` has the rank of `in`, and size 1 on the axes to reduce. Integers accumulate in int64 and
 * reals in float64. */
GG_CHECKED gg_reduce(gg_target target, gg_reduction reduction, const gg_tensor *out,
                     const gg_tensor *in, double parameter);

/* ---- Indexing ----
 * Indices are GG_I64 or GG_I32, and the other tensors share a dtype. An index outside [0, size)
 * fails the work with GG_ERR_DEVICE_ASSERT. */

/* out[i][j] = source[index[i][j]][j], for axis 0. `index` has the shape of `out`, and on no other
 * axis is it longer than `source`. */
GG_CHECKED gg_gather(gg_target target, const gg_tensor *out, const gg_tensor *source, int axis,
                     const gg_tensor *index);

/* out[i][j] = source[index[i]][j], for axis 0. `index` has rank 1. */
GG_CHECKED gg_index_select(gg_target target, const gg_tensor *out, const gg_tensor *source,
                           int axis, const gg_tensor *index);

/* out[index[i][j]][j] = source[i][j], for axis 0; of two writes to one item the later wins. `index`
 * is nowhere longer than `source`, and on no other axis longer than `out`. */
GG_CHECKED gg_scatter(gg_target target, const gg_tensor *out, gg_operand source, int axis,
                      const gg_tensor *index);

/* ---- Matrix products ---- */

/* out = alpha * a b + beta * addend, for real matrices, or for batches of them with rank 3. `a` and
 * `b` share a dtype. `addend` is broadcast, may be the same items as `out`, and is not read if it
 * is NULL or `beta` is 0. The 16-bit floats are widened a tile at a time, summed in float32 and
 * rounded once. Fails with GG_ERR_STATE without gg_set_blas. */
GG_CHECKED gg_matmul(gg_target target, const gg_tensor *out, const gg_tensor *a, const gg_tensor *b,
                     const gg_tensor *addend, double alpha, double beta);

/* ---- Random numbers ----
 * Each gives the numbers that PyTorch draws on the stream's card, and moves the generator as far.
 * An empty tensor does not move it. A graph keeps a reference to the generator. A parameter outside
 * its range fails with GG_ERR_INVALID_ARGUMENT. */

typedef enum gg_distribution {
  GG_UNIFORM,     /* on [a, b) */
  GG_NORMAL,      /* mean a, deviation b >= 0 */
  GG_LOG_NORMAL,  /* the exponential of that */
  GG_EXPONENTIAL, /* rate a > 0 */
  GG_CAUCHY,      /* median a, scale b > 0 */
  GG_GEOMETRIC,   /* chance 0 < a < 1; these two are also for integers */
  GG_BERNOULLI,   /* chance 0 <= a <= 1 */
  GG_DISTRIBUTION_COUNT
} gg_distribution;

/* Fills `out` with independent draws. */
GG_CHECKED gg_random(gg_target target, gg_generator *generator, gg_distribution distribution,
                     const gg_tensor *out, double a, double b);

/* Integers from `low` to low + span - 1, converted to any dtype. A span of 0 means 2^64. */
GG_CHECKED gg_random_integers(gg_target target, gg_generator *generator, const gg_tensor *out,
                              int64_t low, uint64_t span);

/* Integers from 0 to the dtype's largest, or for a real to the end of its exact integers. */
GG_CHECKED gg_random_naturals(gg_target target, gg_generator *generator, const gg_tensor *out);

/* 1 with each of `chances`, else 0. They are reals of the shape of `out`, and may be the same
 * items. One outside [0, 1] fails the work with GG_ERR_DEVICE_ASSERT. */
GG_CHECKED gg_random_trials(gg_target target, gg_generator *generator, const gg_tensor *out,
                            const gg_tensor *chances);

/* mask = 1 with chance `keep`, else 0; out = in * mask / keep. All three have one shape, and `in`
 * is real. As on a card, `keep` is not checked. */
GG_CHECKED gg_dropout(gg_target target, gg_generator *generator, const gg_tensor *out,
                      const gg_tensor *mask, const gg_tensor *in, double keep);

/* A permutation of 0 to n - 1, in a tensor of rank 1 with n < 2^31 items. */
GG_CHECKED gg_random_permutation(gg_target target, gg_generator *generator, const gg_tensor *out);

/* Fills each row of the GG_I64 matrix `out` with columns of the same row of `weights`, drawn with
 * replacement. A negative weight, or a row without a positive sum, fails the work with
 * GG_ERR_DEVICE_ASSERT. */
GG_CHECKED gg_random_choices(gg_target target, gg_generator *generator, const gg_tensor *out,
                             const gg_tensor *weights);

#ifdef __cplusplus
}
#endif
#endif
