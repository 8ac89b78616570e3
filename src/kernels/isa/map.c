/* The element-wise operators, each one expression for all arithmetics. */
#include "kernels/isa.h"
#include "kernels/isa/functions.h"

/* Integers wrap here: this file is compiled with -fwrapv. */
GG_INLINE int64_t integer_abs(int64_t a) { return a < 0 ? -a : a; }
GG_INLINE int64_t integer_fma(int64_t a, int64_t b, int64_t c) { return a * b + c; }

#define BY_TYPE(for_f32, for_f64) _Generic(a, float: for_f32, default: for_f64)
#define LIBM(name) BY_TYPE(name##f, name)
#define OURS(name) BY_TYPE(gg_##name##f, name)
#define ABS _Generic(a, float: fabsf, double: fabs, default: integer_abs)
#define FMA _Generic(a, float: fmaf, double: fma, default: integer_fma)
#define K(constant) ((T)(constant))
#define LARGER(x, y) ((((x) < (y)) | ((y) != (y))) ? (y) : (x))
#define SMALLER(x, y) ((((y) < (x)) | ((y) != (y))) ? (y) : (x))
#define TRUTH(condition) ((condition) ? K(1) : K(0))
#define NORMAL_CDF(x) (K(0.5) * (1 + OURS(erf)((x) * K(M_SQRT1_2))))
#define SQRT_2_OVER_PI (M_2_SQRTPI * M_SQRT1_2)

/* X(operator, inputs, arithmetics, expression) */
#define OPERATORS(X)                                                                    \
  X(NEG, 1, ANY, -a)                                                                    \
  X(ABS, 1, ANY, ABS(a))                                                                \
  X(SIGN, 1, ANY, TRUTH(a > 0) - TRUTH(a < 0))                                          \
  X(RELU, 1, ANY, a < 0 ? 0 : a)                                                        \
  X(ADD, 2, ANY, a + b)                                                                 \
  X(SUB, 2, ANY, a - b)                                                                 \
  X(MUL, 2, ANY, (a * b))                                                               \
  X(MAXIMUM, 2, ANY, LARGER(a, b))                                                      \
  X(MINIMUM, 2, ANY, SMALLER(a, b))                                                     \
  X(EQ, 2, ANY, TRUTH(a == b))                                                          \
  X(NE, 2, ANY, TRUTH(a != b))                                                          \
  X(LT, 2, ANY, TRUTH(a < b))                                                           \
  X(LE, 2, ANY, TRUTH(a <= b))                                                          \
  X(GT, 2, ANY, TRUTH(a > b))                                                           \
  X(GE, 2, ANY, TRUTH(a >= b))                                                          \
  X(ADD_SCALED, 3, ANY, FMA(b, c, a))                                                   \
  X(MUL_SCALED, 3, ANY, (a * b * c))                                                    \
  X(CLAMP, 3, ANY, SMALLER(LARGER(a, b), c))                                            \
  X(WHERE, 3, ANY, a != 0 ? b : c)                                                      \
  X(GATE, 4, ANY, a <= d ? c : b)                                                       \
  X(ADDCMUL, 4, ANY, d == 1 ? FMA(b, c, a) : FMA(b * c, d, a))                          \
  X(AND, 2, INTEGER, (a & b))                                                           \
  X(OR, 2, INTEGER, a | b)                                                              \
  X(XOR, 2, INTEGER, a ^ b)                                                             \
  X(FLOOR, 1, REAL, LIBM(floor)(a))                                                     \
  X(CEIL, 1, REAL, LIBM(ceil)(a))                                                       \
  X(TRUNC, 1, REAL, LIBM(trunc)(a))                                                     \
  X(ROUND, 1, REAL, LIBM(nearbyint)(a))                                                 \
  X(RECIPROCAL, 1, REAL, 1 / a)                                                         \
  X(SQRT, 1, REAL, LIBM(sqrt)(a))                                                       \
  X(RSQRT, 1, REAL, 1 / LIBM(sqrt)(a))                                                  \
  X(EXP, 1, REAL, OURS(exp)(a))                                                         \
  X(EXPM1, 1, REAL, LIBM(expm1)(a))                                                     \
  X(LOG, 1, REAL, OURS(log)(a))                                                         \
  X(LOG1P, 1, REAL, LIBM(log1p)(a))                                                     \
  X(LOG2, 1, REAL, LIBM(log2)(a))                                                       \
  X(SIN, 1, REAL, LIBM(sin)(a))                                                         \
  X(COS, 1, REAL, LIBM(cos)(a))                                                         \
  X(TAN, 1, REAL, LIBM(tan)(a))                                                         \
  X(TANH, 1, REAL, OURS(tanh)(a))                                                       \
  X(ERF, 1, REAL, OURS(erf)(a))                                                         \
  X(SIGMOID, 1, REAL, 1 / (1 + OURS(exp)(-a)))                                          \
  X(SILU, 1, REAL, a / (1 + OURS(exp)(-a)))                                             \
  X(GELU, 1, REAL, a *NORMAL_CDF(a))                                                    \
  X(GELU_TANH, 1, REAL,                                                                 \
    K(0.5) * a * (1 + OURS(tanh)(K(SQRT_2_OVER_PI) * (a + K(0.044715) * (a * a * a))))) \
  X(DIV, 2, REAL, a / b)                                                                \
  X(POW, 2, REAL, LIBM(pow)(a, b))                                                      \
  X(GELU_GRADIENT, 2, REAL,                                                             \
    (NORMAL_CDF(b) + b * K(SQRT_2_OVER_PI / 2) * OURS(exp)(K(-0.5) * b * b)) * a)       \
  X(LERP, 3, REAL, ABS(c) < K(0.5) ? FMA(c, b - a, a) : FMA(c - 1, b - a, b))           \
  X(ADDCDIV, 4, REAL, FMA(b / c, d, a))

/* An operator with fewer than four inputs reads its first in place of the others. */
#define INPUT(k, count) ((const T *)inputs[(k) < (count) ? (k) : 0])
#define LOOP(name, type, count, expression)                                       \
  static void name(void *out, const void *const *inputs, int64_t n) {             \
    typedef type T;                                                               \
    const T *as = INPUT(0, count), *bs = INPUT(1, count), *cs = INPUT(2, count),  \
            *ds = INPUT(3, count);                                                \
    GG_SIMD                                                                       \
    for (int64_t i = 0; i < n; i++) {                                             \
      __attribute__((unused)) const T a = as[i], b = bs[i], c = cs[i], d = ds[i]; \
      ((T *)out)[i] = expression;                                                 \
    }                                                                             \
  }

#define DEFINE_INTEGER(op, ...) LOOP(op##_i64, int64_t, __VA_ARGS__)
#define DEFINE_REAL(op, ...) LOOP(op##_f32, float, __VA_ARGS__) LOOP(op##_f64, double, __VA_ARGS__)
#define DEFINE_ANY(op, ...) DEFINE_INTEGER(op, __VA_ARGS__) DEFINE_REAL(op, __VA_ARGS__)
#define DEFINE(op, count, arithmetics, expression) DEFINE_##arithmetics(map_##op, count, expression)
OPERATORS(DEFINE) /* NOLINT(bugprone-branch-clone,bugprone-narrowing-conversions) */

#define SLOTS_INTEGER(op) .i64 = op##_i64
#define SLOTS_REAL(op) .f32 = op##_f32, .f64 = op##_f64
#define SLOTS_ANY(op) SLOTS_INTEGER(op), SLOTS_REAL(op)
#define ROW(op, count, arithmetics, expression) \
  [GG_##op] = {"GG_" #op, count, SLOTS_##arithmetics(map_##op)},
const gg_map_loops GG_ISA_NAME(gg_map_loops) = {{OPERATORS(ROW)}};
