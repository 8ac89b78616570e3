/* Rounding and accuracy, and that every instruction set and thread count gives the same bits. */
#include "kernel_support.h"

enum { COUNT = 1 << 18, HALVES = 1 << 16 };

static float floats[COUNT], results[COUNT];
static double first[COUNT], now[COUNT];

/* Spread over all exponents and both signs, with the infinities, zeros and a NaN. */
static void fill_with_every_kind_of_float(void) {
  static const float special[] = {0, -0.f, INFINITY, -INFINITY, NAN, 1, -1, 0x1p-149f};
  for (uint32_t i = 0; i < COUNT; i++) {
    floats[i] = gg_float_of(i * 0x9E3779B1u);
    if (isnan(floats[i]) || i % 2) floats[i] = (float)((int32_t)(i * 0x9E3779B1u)) * 0x1p-28f;
  }
  memcpy(floats, special, sizeof special);
}

static double value_of_half(unsigned bits) {
  int exponent = (int)(bits >> 10 & 31), fraction = (int)(bits & 1023);
  double size = exponent == 31 ? (fraction ? NAN : INFINITY)
                : exponent     ? ldexp(1024 + fraction, exponent - 25)
                               : ldexp(fraction, -24);
  return bits >> 15 ? -size : size;
}

static void test_every_half_widens_exactly_and_comes_back(void **state) {
  (void)state;
  static uint16_t halves[HALVES], back[HALVES];
  for (unsigned i = 0; i < HALVES; i++) halves[i] = (uint16_t)i;
  ON_EACH_HOST(step) {
    SUCCEEDS(gg_convert(HERE, VECTOR(floats, GG_F32, HALVES), VECTOR(halves, GG_F16, HALVES)));
    SUCCEEDS(gg_convert(HERE, VECTOR(back, GG_F16, HALVES), VECTOR(floats, GG_F32, HALVES)));
    for (unsigned i = 0; i < HALVES; i++) {
      bool is_nan = isnan(value_of_half(i));
      assert_true(is_nan ? isnan(floats[i]) : floats[i] == value_of_half(i));
      assert_int_equal(back[i], is_nan ? i | 0x200 : i);
    }
  }
}

static void test_halves_round_to_nearest_and_ties_to_even(void **state) {
  (void)state;
  enum { FINITE = 0x7C00 };
  static uint16_t halves[FINITE][3];
  for (unsigned i = 0; i < FINITE; i++) {
    float tie = (float)(value_of_half(i) + (i + 1 < FINITE ? value_of_half(i + 1) : 65536)) / 2;
    memcpy(&floats[3 * i], (float[]){nextafterf(tie, 0), tie, nextafterf(tie, INFINITY)},
           3 * sizeof tie);
  }
  ON_EACH_HOST(step) {
    SUCCEEDS(
        gg_convert(HERE, MATRIX(halves, GG_F16, FINITE, 3), MATRIX(floats, GG_F32, FINITE, 3)));
    for (unsigned i = 0; i < FINITE; i++)
      assert_true(halves[i][0] == i && halves[i][1] == i + i % 2 && halves[i][2] == i + 1);
  }
}

static void test_reals_saturate_as_integers(void **state) {
  (void)state;
  float reals[] = {-2.9f, 3e9f, -INFINITY, 1e30f, NAN};
  int32_t narrow[5];
  int64_t wide[5];
  SUCCEEDS(gg_convert(HERE, VECTOR(narrow, GG_I32, 5), VECTOR(reals, GG_F32, 5)));
  SUCCEEDS(gg_convert(HERE, VECTOR(wide, GG_I64, 5), VECTOR(reals, GG_F32, 5)));
  assert_memory_equal(narrow, ((int32_t[]){-2, INT32_MAX, INT32_MIN, INT32_MAX, 0}), sizeof narrow);
  assert_memory_equal(wide, AXES(-2, 3000000000, INT64_MIN, INT64_MAX, INT64_MIN), sizeof wide);
}

static void test_own_functions_are_within_two_ulps(void **state) {
  (void)state;
  static const struct {
    gg_op op;
    double (*exact)(double);
  } cases[] = {{GG_EXP, exp}, {GG_LOG, log}, {GG_TANH, tanh}, {GG_ERF, erf}};
  fill_with_every_kind_of_float();
  const gg_operand in = {VECTOR(floats, GG_F32, COUNT)};
  for (size_t k = 0; k < GG_COUNTOF(cases); k++) {
    SUCCEEDS(gg_map(HERE, cases[k].op, GG_F32, VECTOR(results, GG_F32, COUNT), &in, 1));
    for (int i = 0; i < COUNT; i++) {
      double exact = cases[k].exact(floats[i]);
      float nearest = (float)exact, ulp = nextafterf(fabsf(nearest), INFINITY) - fabsf(nearest);
      bool close = results[i] == nearest || fabs(results[i] - exact) <= 2 * ulp;
      if (isnan(exact) ? !isnan(results[i]) : !close || !signbit(results[i]) != !signbit(exact))
        fail_msg("function %zu of %a is %a, not %a", k, floats[i], results[i], exact);
    }
  }
}

/* Which NaN comes out is the processor's choice. */
static void expect_same_numbers(int step, int64_t count) {
  for (int64_t i = 0; i < count; i++)
    if (isnan(now[i])) now[i] = NAN;
  expect_same_on_each_host(step, first, now, (size_t)count * sizeof *now);
}

static void test_hosts_agree_on_conversions(void **state) {
  (void)state;
  enum { PART = 40001 };
  static double middle[2][PART];
  fill_with_every_kind_of_float();
  for (gg_dtype from = 0; from < GG_OTHER_DTYPE; from++) {
    for (gg_dtype to = 0; to < GG_OTHER_DTYPE; to++) {
      ON_EACH_HOST(step) {
        SUCCEEDS(gg_convert(HERE, VECTOR(middle[0], from, PART), VECTOR(floats, GG_F32, PART)));
        SUCCEEDS(gg_convert(HERE, VECTOR(middle[1], to, PART), VECTOR(middle[0], from, PART)));
        SUCCEEDS(gg_convert(HERE, VECTOR(now, GG_F64, PART), VECTOR(middle[1], to, PART)));
        expect_same_numbers(step, PART);
      }
    }
  }
}

static void test_hosts_agree_on_operators(void **state) {
  (void)state;
  enum { PART = 33333 };
  fill_with_every_kind_of_float();
  const gg_operand inputs[] = {{VECTOR(floats, GG_F32, PART)},
                               {VECTOR(floats + 2, GG_F32, PART)},
                               {VECTOR(floats + 5, GG_F32, PART)},
                               {.scalar = REAL(-3.3)}};
  static const gg_dtype arithmetics[] = {GG_I64, GG_F32, GG_F64};
  for (gg_op op = 0; op < GG_OP_COUNT; op++) {
    for (size_t k = 0; k < GG_COUNTOF(arithmetics); k++) {
      if (!gg_map_loop_of(op, arithmetics[k])) continue;
      ON_EACH_HOST(step) {
        SUCCEEDS(gg_map(HERE, op, arithmetics[k], VECTOR(now, GG_F64, PART), inputs,
                        gg_loops.map->of[op].inputs));
        expect_same_numbers(step, PART);
      }
    }
  }
}

static void test_hosts_agree_on_reductions(void **state) {
  (void)state;
  static const int64_t shapes[][4] = {{1, COUNT, 1, 1},
                                      {500, 500, 1, 500},
                                      {500, 500, 500, 1},
                                      {8000, 30, 1, 30},
                                      {80000, 3, 80000, 1}};
  for (int i = 0; i < COUNT; i++) floats[i] = 1 + sinf((float)i) / 64;
  for (size_t k = 0; k < GG_COUNTOF(shapes); k++) {
    const int64_t *shape = shapes[k];
    for (gg_reduction reduction = 0; reduction < GG_REDUCTION_COUNT; reduction++) {
      ON_EACH_HOST(step) {
        SUCCEEDS(gg_reduce(HERE, reduction, MATRIX(now, GG_F64, shape[2], shape[3]),
                           MATRIX(floats, GG_F32, shape[0], shape[1]), 2));
        expect_same_numbers(step, shape[2] * shape[3]);
      }
    }
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(test_every_half_widens_exactly_and_comes_back),
      cmocka_unit_test(test_halves_round_to_nearest_and_ties_to_even),
      cmocka_unit_test(test_reals_saturate_as_integers),
      cmocka_unit_test(test_own_functions_are_within_two_ulps),
      cmocka_unit_test(test_hosts_agree_on_conversions),
      cmocka_unit_test(test_hosts_agree_on_operators),
      cmocka_unit_test(test_hosts_agree_on_reductions),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
