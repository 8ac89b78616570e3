/* Philox for a block of threads at once, and the recipes that turn its words into values. */
#include <float.h>

#include "kernels/isa/functions.h"
#include "random/philox.h"
#include "random/random.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

/* x86 multiplies the low halves of 64-bit lanes, and compilers do not find that by themselves. So
 * each word is kept in such a lane, under bits that do not matter. */
#if defined(__AVX512F__)
typedef __m512i lanes;
#define MULTIPLY(a, b) _mm512_mul_epu32(a, b)
#elif defined(__AVX2__)
typedef __m256i lanes;
#define MULTIPLY(a, b) _mm256_mul_epu32(a, b)
#endif

#ifdef MULTIPLY
typedef uint64_t wide __attribute__((vector_size(sizeof(lanes))));
#define PRODUCT(a, factor) ((wide)MULTIPLY((lanes)(a), (lanes)((wide){0} + (factor))))

static void philox(gg_words *out, uint64_t seed, uint64_t call, uint64_t thread, int64_t count) {
  enum { WORDS = sizeof(wide) / 4, SETS = 2 }; /* the even threads and the odd */
  wide evens;
  for (int k = 0; k < WORDS / 2; k++) evens[k] = thread + 2 * (uint64_t)k;
  for (int64_t i = 0; i < count; i += WORDS) {
    wide x[SETS][4];
    for (int set = 0; set < SETS; set++) {
      x[set][0] = (wide){0} + call;
      x[set][1] = (wide){0} + (call >> 32);
      x[set][2] = evens + (uint64_t)(i + set);
      x[set][3] = (wide){0} + (thread >> 32);
      GG_PHILOX_ROUNDS(wide, wide, PRODUCT, seed, x[set][0], x[set][1], x[set][2], x[set][3])
    }
    for (int k = 0; k < 4; k++) {
      wide both = (x[0][k] & UINT32_MAX) | x[1][k] << 32;
      memcpy(&out->of[k][i], &both, sizeof both);
    }
  }
}
#else
static void philox(gg_words *out, uint64_t seed, uint64_t call, uint64_t thread, int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    uint32_t a = (uint32_t)call, b = (uint32_t)(call >> 32);
    uint32_t c = (uint32_t)thread + (uint32_t)i, d = (uint32_t)(thread >> 32);
    GG_PHILOX_ROUNDS(uint32_t, uint64_t, GG_PRODUCT, seed, a, b, c, d)
    out->of[0][i] = a, out->of[1][i] = b, out->of[2][i] = c, out->of[3][i] = d;
  }
}
#endif

/* Rounds once, like a conversion from unsigned, which few vector units have. */
GG_INLINE float word_as_float(uint32_t word) {
  return (float)(int32_t)(word >> 16) * 0x1p16f + (float)(int32_t)(word & 0xFFFFu);
}

GG_INLINE float unit_f32(uint32_t word) { return word_as_float(word) * 0x1p-32f + 0x1p-33f; }

GG_INLINE double unit_f64(const gg_words *words, int row, int64_t i) {
  uint64_t bits = words->of[2 * row][i] ^ (uint64_t)words->of[2 * row + 1][i] << 21;
  return (double)(int64_t)bits * 0x1p-53 + 0x1p-54;
}

/* Sets each value to `expression`, in which `x` is `source`. */
#define EACH(field, type, source, expression) \
  for (int row = 0; row < rows; row++) {      \
    GG_SIMD                                   \
    for (int64_t i = 0; i < count; i++) {     \
      const type x = source;                  \
      out->field[row][i] = expression;        \
    }                                         \
  }
#define FROM_UNIT_F32(expression) EACH(f32, float, unit_f32(words->of[row][i]), expression)
#define FROM_UNIT_F64(expression) EACH(f64, double, unit_f64(words, row, i), expression)
#define AGAIN_F32(expression) EACH(f32, float, out->f32[row][i], expression)
#define AGAIN_F64(expression) EACH(f64, double, out->f64[row][i], expression)

/* Box and Muller's pairs. */
static void normal_f32(gg_values *out, const gg_words *words, int rows, int64_t count, float mean,
                       float deviation) {
  const float turn = (float)(2 * M_PI) * 0x1p-32f;
  for (int row = 0; row < rows; row += 2) {
    GG_SIMD
    for (int64_t i = 0; i < count; i++) {
      float radius = sqrtf(-2 * gg_log_scaled(unit_f32(words->of[row][i]), 0));
      gg_direction way =
          gg_direction_of(fmaf(word_as_float(words->of[row + 1][i]), turn, turn / 2));
      out->f32[row][i] = fmaf(radius * way.sine, deviation, mean);
      out->f32[row + 1][i] = fmaf(radius * way.cosine, deviation, mean);
    }
  }
}

static void normal_f64(gg_values *out, const gg_words *words, int64_t count, double mean,
                       double deviation) {
  for (int64_t i = 0; i < count; i++) {
    double radius = sqrt(-2 * log(unit_f64(words, 0, i))), turns = unit_f64(words, 1, i);
    double angle = 2 * M_PI * (turns > 0.5 ? turns - 1 : turns);
    out->f64[0][i] = fma(radius * sin(angle), deviation, mean);
    out->f64[1][i] = fma(radius * cos(angle), deviation, mean);
  }
}

static void round_to(gg_dtype dtype, float *values, int64_t count) {
  uint16_t narrow[GG_BLOCK];
  if (dtype == GG_F32) return;
  gg_convert_array(dtype, narrow, GG_F32, values, count);
  gg_convert_array(GG_F32, values, dtype, narrow, count);
}

/* Bounds, width and values are all rounded to the stored dtype. The top bound then becomes the
 * bottom one. */
static void uniform_f32(gg_values *out, const gg_recipe *recipe, const gg_words *words, int rows,
                        int64_t count) {
  float bounds[] = {(float)recipe->a, (float)recipe->b};
  round_to(recipe->stored, bounds, 2);
  float rounded_width = bounds[1] - bounds[0];
  round_to(recipe->stored, &rounded_width, 1);
  const float low = bounds[0], high = bounds[1], width = rounded_width;
  FROM_UNIT_F32(fmaf(x, width, low))
  for (int row = 0; row < rows; row++) round_to(recipe->stored, out->f32[row], count);
  AGAIN_F32(x == high ? low : x)
}

GG_INLINE float tangent_of_unit(float u) {
  u = GG_MAX(u, FLT_EPSILON);
  gg_direction way = gg_direction_of((float)M_PI * (GG_MIN(u, 1 - FLT_EPSILON) - 0.5f));
  return way.sine / way.cosine;
}

/* Below 2^-8, three terms of the series; above, the logarithm of the complement's own unit. */
GG_INLINE float fine_exponential(uint32_t word, float least) {
  bool is_small = word < 0xFFFFFFu;
  float u = unit_f32(is_small ? word : ~word);
  float value = is_small ? u * fmaf(u, fmaf(u, 1.f / 3, 0.5f), 1) : -gg_log_scaled(u, 0);
  return GG_MAX(value, least);
}

static void cook_f32(gg_values *out, const gg_recipe *recipe, const gg_words *words, int rows,
                     int64_t count) {
  const float a = (float)recipe->a, b = (float)recipe->b;
  const float per_miss = recipe->kind == GG_GEOMETRIC ? (float)log1p(-(double)a) : 0;
  const float least = recipe->stored == GG_F16 ? 0x1p-24f : 0;
  switch (recipe->kind) {
    case GG_UNIFORM: uniform_f32(out, recipe, words, rows, count); break;
    case GG_NORMAL: normal_f32(out, words, rows, count, a, b); break;
    case GG_LOG_NORMAL: normal_f32(out, words, rows, count, a, b); AGAIN_F32(gg_expf(x)) break;
    case GG_EXPONENTIAL:
      FROM_UNIT_F32(-1 / a * (x >= 1 - FLT_EPSILON / 2 ? -FLT_EPSILON / 2 : gg_log_scaled(x, 0)))
      break;
    case GG_FINE_EXPONENTIAL:
      EACH(f32, uint32_t, words->of[row][i], 1 / a * fine_exponential(x, least)) break;
    case GG_CAUCHY: FROM_UNIT_F32(fmaf(b, tangent_of_unit(x), a)) break;
    case GG_GEOMETRIC: FROM_UNIT_F32(ceilf(gg_log_scaled(x, 0) / per_miss)) break;
    case GG_BERNOULLI: FROM_UNIT_F32(x < a ? 1.f : 0.f) break;
    default: FROM_UNIT_F32(x)
  }
}

static void cook_f64(gg_values *out, const gg_recipe *recipe, const gg_words *words, int rows,
                     int64_t count) {
  const double a = recipe->a, b = recipe->b;
  switch (recipe->kind) {
    case GG_UNIFORM: FROM_UNIT_F64(fma(x, b - a, a)) AGAIN_F64(x == b ? a : x) break;
    case GG_NORMAL: normal_f64(out, words, count, a, b); break;
    case GG_LOG_NORMAL: normal_f64(out, words, count, a, b); AGAIN_F64(exp(x)) break;
    case GG_EXPONENTIAL:
      FROM_UNIT_F64(-1 / a * (x >= 1 - DBL_EPSILON / 2 ? -DBL_EPSILON / 2 : log(x))) break;
    case GG_CAUCHY: FROM_UNIT_F64(fma(b, tan(M_PI * (x - 0.5)), a)) break;
    case GG_GEOMETRIC: FROM_UNIT_F64(ceil(log(x) / log1p(-a))) break;
    default: FROM_UNIT_F64(x < a ? 1. : 0.)
  }
}

static void cook_integers(gg_values *out, const gg_recipe *recipe, const gg_words *words, int rows,
                          int64_t count) {
  const uint64_t low = recipe->low, span = recipe->span;
  if (recipe->per_call == 4) {
    EACH(i64, uint32_t, words->of[row][i], (int64_t)(low + x % (uint32_t)span))
  } else {
    /* Over the whole range a draw is taken as it is, whatever `low`. */
    EACH(i64, uint64_t, (uint64_t)words->of[2 * row][i] << 32 | words->of[2 * row + 1][i],
         (int64_t)(span ? low + x % span : x))
  }
}

static void cook(gg_values *out, const gg_recipe *recipe, const gg_words *words, int rows,
                 int64_t count) {
  (recipe->arithmetic == GG_F32   ? cook_f32
   : recipe->arithmetic == GG_F64 ? cook_f64
                                  : cook_integers)(out, recipe, words, rows, count);
}

GG_INLINE void interleave_by(float *restrict out, const gg_values *restrict calls, int width,
                             int64_t count) {
  for (int64_t i = 0; i < count; i++)
    for (int k = 0; k < width; k++) out[i * width + k] = calls[k / 4].f32[k % 4][i];
}

static void interleave(float *out, const gg_values *calls, int width, int64_t count) {
  switch (width) {
    case 2: interleave_by(out, calls, 2, count); break;
    case 4: interleave_by(out, calls, 4, count); break;
    default: interleave_by(out, calls, 8, count);
  }
}

const gg_random_loops GG_ISA_NAME(gg_random_loops) = {philox, cook, interleave};
