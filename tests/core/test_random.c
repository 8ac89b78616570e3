#include <stdlib.h>

#include "ghostgpu_internal.h"
#include "kernel_support.h"
#include "random/random.h"

enum { H100, T4, T4_THREADS = 40960, MANY = 9 * T4_THREADS + 1000 };

static gg_generator *generator;
static _Alignas(16) float values[MANY], others[MANY];

static gg_generator *seeded(uint64_t seed) {
  SUCCEEDS(gg_generator_set(generator, (gg_generator_state){seed, 0}));
  return generator;
}

static uint64_t offset(void) { return gg_generator_advance(generator, 0).offset; }

static float unit(uint64_t seed, int64_t thread, int64_t word) {
  uint32_t bits = gg_philox_word((gg_generator_state){seed, 0}, (uint64_t)thread, (uint64_t)word);
  return (float)bits * 0x1p-32f + 0x1p-33f;
}

/* The first known answer of the Random123 library, by the authors of Philox. */
static void test_philox_gives_its_known_answer(void **state) {
  (void)state;
  static const uint32_t expected[] = {0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8};
  for (uint64_t i = 0; i < 4; i++)
    assert_int_equal(gg_philox_word((gg_generator_state){0}, 0, i), expected[i]);
}

static void test_vector_philox_uses_all_bits_of_key_and_counter(void **state) {
  (void)state;
  const gg_generator_state start = {0xFEDCBA9876543210u, 0x8123456789ABCDE0u};
  const uint64_t thread = 0x5FFFFFF00u;
  gg_words words;
  ON_EACH_HOST(step) {
    gg_random_loops_in_use()->philox(&words, start.seed, start.offset / 4, thread, GG_BLOCK);
    for (uint64_t i = 0; i < 4 * GG_BLOCK; i++)
      assert_int_equal(words.of[i % 4][i / 4], gg_philox_word(start, thread + i / 4, i % 4));
  }
}

/* Printed by a GPU in github.com/pytorch/pytorch/issues/79496. */
static void test_normals_are_a_real_cards(void **state) {
  (void)state;
  static const float expected[] = {-0.1029f, 1.681f, -0.2708f};
  SUCCEEDS(gg_random(HERE, seeded(10), GG_NORMAL, VECTOR(values, GG_F32, 3), 0, 1));
  for (int i = 0; i < 3; i++) assert_float_equal(values[i], expected[i], 6e-5);
}

static void test_items_follow_the_cards_grid(void **state) {
  (void)state;
  SUCCEEDS(gg_random(on_device(T4), seeded(7), GG_UNIFORM, VECTOR(values, GG_F32, MANY), 0, 1));
  for (int64_t i = 0; i < MANY; i++)
    assert_true(values[i] == fmodf(unit(7, i % T4_THREADS, i / T4_THREADS), 1));
  assert_int_equal(offset(), 12);
  SUCCEEDS(gg_random(on_device(H100), seeded(7), GG_UNIFORM, VECTOR(others, GG_F32, MANY), 0, 1));
  assert_memory_equal(values, others, T4_THREADS * sizeof(float));
  assert_true(values[T4_THREADS] != others[T4_THREADS]);
  assert_int_equal(offset(), 4);
}

static void test_a_tensor_is_filled_in_memory_order(void **state) {
  (void)state;
  SUCCEEDS(gg_random(HERE, seeded(1), GG_NORMAL, MATRIX(values, GG_F32, 30, 50), 0, 1));
  SUCCEEDS(gg_random(HERE, seeded(1), GG_NORMAL, TRANSPOSED(others, GG_F32, 30, 50), 0, 1));
  assert_memory_equal(values, others, 1500 * sizeof(float));
}

static void test_distributions_have_their_means_on_every_host(void **state) {
  (void)state;
  static const struct {
    gg_distribution kind;
    double a, b, mean, tolerance;
  } cases[] = {{GG_UNIFORM, -1, 3, 1, 0.02},          {GG_NORMAL, 2, 3, 2, 0.04},
               {GG_LOG_NORMAL, 0, 0.5, 1.1331, 0.01}, {GG_EXPONENTIAL, 4, 0, 0.25, 0.01},
               {GG_CAUCHY, 5, 1e-6, 5, 0.01},         {GG_GEOMETRIC, 0.25, 0, 4, 0.04},
               {GG_BERNOULLI, 0.3, 0, 0.3, 0.01}};
  for (size_t i = 0; i < GG_COUNTOF(cases); i++) {
    for (gg_dtype dtype = GG_F16; dtype <= GG_F64; dtype++) {
      const gg_tensor *out = VECTOR(values, dtype, MANY / 2);
      ON_EACH_HOST(step) {
        SUCCEEDS(gg_random(on_device(T4), seeded(i), cases[i].kind, out, cases[i].a, cases[i].b));
        expect_same_on_each_host(step, others, values, MANY / 2 * (size_t)gg_item_size(dtype));
      }
      double mean = 0;
      SUCCEEDS(gg_reduce(HERE, GG_REDUCE_MEAN, VECTOR(&mean, GG_F64, 1), out, 0));
      if (!(fabs(mean - cases[i].mean) < cases[i].tolerance))
        fail_msg("distribution %zu, dtype %d: mean %g", i, dtype, mean);
    }
  }
}

static void test_integers_take_one_word_or_two(void **state) {
  (void)state;
  int64_t got[300];
  const gg_generator_state start = {3, 0};
  SUCCEEDS(gg_random_integers(HERE, seeded(3), VECTOR(got, GG_I64, 300), -5, (1 << 28) - 1));
  for (uint64_t i = 0; i < 300; i++)
    assert_int_equal(got[i] + 5, gg_philox_word(start, i, 0) % ((1 << 28) - 1));
  SUCCEEDS(gg_random_integers(HERE, seeded(3), VECTOR(got, GG_I64, 300), 0, 1 << 28));
  for (uint64_t i = 0; i < 300; i++)
    assert_int_equal(got[i], gg_philox_word(start, i, 1) % (1 << 28));
  SUCCEEDS(gg_random_naturals(HERE, seeded(3), VECTOR(got, GG_I32, 1)));
  int32_t first;
  memcpy(&first, got, sizeof first);
  assert_int_equal(first, gg_philox_word(start, 0, 0) % (1u << 31));
}

static void test_dropout_gives_each_thread_its_neighbours(void **state) {
  (void)state;
  static const struct {
    gg_dtype dtype;
    int64_t count, width;
  } cases[] = {{GG_F32, MANY, 4}, {GG_F32, MANY - 2, 2}, {GG_F32, MANY - 1, 1}, {GG_BF16, MANY, 8}};
  static uint8_t mask[MANY];
  for (size_t k = 0; k < GG_COUNTOF(cases); k++) {
    const int64_t count = cases[k].count, width = cases[k].width;
    const gg_tensor *in = VECTOR(others, cases[k].dtype, count);
    const gg_tensor *out = VECTOR(values, GG_F32, count);
    SUCCEEDS(gg_fill(HERE, in, REAL(3)));
    ON_EACH_HOST(step) {
      SUCCEEDS(gg_dropout(on_device(T4), seeded(9), out, VECTOR(mask, GG_BOOL, count), in, 0.75));
      for (int64_t i = 0; i < count; i += 7) {
        int64_t lot = i / width, pass = lot / T4_THREADS;
        int64_t word = width == 1 ? pass : pass * GG_MAX(width, 4) + i % width;
        assert_int_equal(mask[i], unit(9, lot % T4_THREADS, word) < 0.75f);
        assert_true(values[i] == (mask[i] ? 4 : 0));
      }
      assert_int_equal(offset(), 12);
    }
  }
}

static void test_trials_go_four_to_a_thread(void **state) {
  (void)state;
  const gg_tensor *chances = VECTOR(others, GG_F32, MANY - 1);
  SUCCEEDS(gg_linspace(HERE, chances, 0, 1));
  SUCCEEDS(gg_random_trials(on_device(T4), seeded(2), VECTOR(values, GG_F32, MANY - 1), chances));
  for (int64_t i = 0; i < MANY - 1; i++)
    assert_true(values[i] == (unit(2, i / 4, i % 4) <= others[i]));
  assert_int_equal(offset(), 12);
}

static void test_permutations_of_three_are_equally_likely(void **state) {
  (void)state;
  int counts[27] = {0};
  int8_t order[3];
  seeded(4);
  for (int i = 0; i < 12000; i++) {
    SUCCEEDS(gg_random_permutation(HERE, generator, VECTOR(order, GG_I8, 3)));
    assert_int_equal(1 << order[0] | 1 << order[1] | 1 << order[2], 7);
    counts[order[0] * 9 + order[1] * 3 + order[2]]++;
  }
  for (int i = 0; i < 27; i++) assert_true(!counts[i] || abs(counts[i] - 2000) < 150);
  assert_int_equal(offset(), 12000 * 8);
}

static void test_choices_follow_their_weights(void **state) {
  (void)state;
  enum { SAMPLES = 20000 };
  static int64_t chosen[2][SAMPLES];
  float weights[2][4] = {{0, 1, 3, 0}, {5, 0, 0, 0}};
  SUCCEEDS(gg_random_choices(HERE, seeded(5), MATRIX(chosen, GG_I64, 2, SAMPLES),
                             MATRIX(weights, GG_F32, 2, 4)));
  for (int i = 0; i < SAMPLES; i++) {
    assert_int_equal(chosen[0][i], unit(5, i, 0) <= 0.25f ? 1 : 2);
    assert_int_equal(chosen[1][i], 0);
  }
  assert_int_equal(offset(), 4);
}

static void test_replays_draw_afresh_and_keep_the_generator(void **state) {
  (void)state;
  gg_target target = {0};
  gg_generator *own;
  gg_graph *graph;
  SUCCEEDS(gg_stream_create(0, 0, &target.stream));
  SUCCEEDS(gg_stream_synchronize(HERE.stream));
  SUCCEEDS(gg_generator_create(6, &own));
  SUCCEEDS(gg_capture_begin(target.stream, GG_CAPTURE_GLOBAL));
  SUCCEEDS(gg_random(target, own, GG_UNIFORM, VECTOR(values, GG_F32, 2), 0, 1));
  SUCCEEDS(gg_capture_end(target.stream, &graph));
  gg_generator_release(own);
  for (int replay = 0; replay < 3; replay++) {
    SUCCEEDS(gg_graph_launch(graph, target.stream));
    assert_true(values[1] == unit(6, 1, 4 * replay));
  }
  gg_graph_destroy(graph);
  SUCCEEDS(gg_stream_synchronize(target.stream));
}

static void test_each_replay_returns_to_its_own_saved_offset(void **state) {
  (void)state;
  gg_target target = {0};
  gg_generator_state saved;
  gg_graph *graph;
  SUCCEEDS(gg_stream_create(0, 0, &target.stream));
  SUCCEEDS(gg_capture_begin(target.stream, GG_CAPTURE_GLOBAL));
  SUCCEEDS(gg_generator_save(generator, target.stream, &saved));
  SUCCEEDS(gg_random(target, generator, GG_UNIFORM, VECTOR(values, GG_F32, 2), 0, 1));
  SUCCEEDS(gg_generator_restore(generator, target.stream, saved));
  SUCCEEDS(gg_random(target, generator, GG_UNIFORM, VECTOR(others, GG_F32, 2), 0, 1));
  SUCCEEDS(gg_generator_reseed(generator, target.stream, saved.seed));
  FAILS(GG_ERR_STATE, gg_generator_reseed(generator, target.stream, saved.seed + 1));
  SUCCEEDS(gg_capture_end(target.stream, &graph));
  seeded(saved.seed);
  for (int replay = 0; replay < 3; replay++) {
    SUCCEEDS(gg_graph_launch(graph, target.stream));
    assert_true(values[1] == unit(saved.seed, 1, 4 * replay) && others[1] == values[1]);
    assert_int_equal(offset(), 4 * (replay + 1));
  }
  gg_graph_destroy(graph);
  SUCCEEDS(gg_stream_synchronize(target.stream));
}

static void test_bad_input_leaves_the_generator_alone(void **state) {
  (void)state;
  const gg_tensor *out = VECTOR(values, GG_F32, 4);
  seeded(0);
  FAILS(GG_ERR_INVALID_ARGUMENT, gg_random(HERE, generator, GG_NORMAL, out, 0, -1));
  FAILS(GG_ERR_INVALID_ARGUMENT, gg_random(HERE, generator, GG_BERNOULLI, out, NAN, 0));
  FAILS(GG_ERR_INVALID_ARGUMENT, gg_random(HERE, generator, GG_DISTRIBUTION_COUNT, out, 0, 1));
  FAILS(GG_ERR_INVALID_HANDLE, gg_random(HERE, NULL, GG_UNIFORM, out, 0, 1));
  FAILS(GG_ERR_INVALID_HANDLE, gg_random((gg_target){0}, generator, GG_UNIFORM, out, 0, 1));
  FAILS(GG_ERR_UNSUPPORTED, gg_random(HERE, generator, GG_NORMAL, VECTOR(values, GG_I32, 4), 0, 1));
  FAILS(GG_ERR_INVALID_ARGUMENT,
        gg_random_permutation(HERE, generator, MATRIX(values, GG_I32, 2, 2)));
  SUCCEEDS(gg_random(HERE, generator, GG_UNIFORM, VECTOR(NULL, GG_F32, 0), 0, 1));
  assert_int_equal(offset(), 0);
}

/* Last, because the error is sticky. */
static void test_a_chance_above_one_asserts(void **state) {
  (void)state;
  const gg_tensor *chances = VECTOR(((float[]){0.5f, 1.5f}), GG_F32, 2);
  FAILS(GG_ERR_DEVICE_ASSERT, gg_random_trials(HERE, generator, chances, chances));
}

int main(void) {
  if (gg_configure("h100,t4", NULL) || gg_races_set_mode(GG_RACES_OFF) ||
      gg_generator_create(0, &generator))
    return 1;
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(test_philox_gives_its_known_answer),
      cmocka_unit_test(test_vector_philox_uses_all_bits_of_key_and_counter),
      cmocka_unit_test(test_normals_are_a_real_cards),
      cmocka_unit_test(test_items_follow_the_cards_grid),
      cmocka_unit_test(test_a_tensor_is_filled_in_memory_order),
      cmocka_unit_test(test_distributions_have_their_means_on_every_host),
      cmocka_unit_test(test_integers_take_one_word_or_two),
      cmocka_unit_test(test_dropout_gives_each_thread_its_neighbours),
      cmocka_unit_test(test_trials_go_four_to_a_thread),
      cmocka_unit_test(test_permutations_of_three_are_equally_likely),
      cmocka_unit_test(test_choices_follow_their_weights),
      cmocka_unit_test(test_replays_draw_afresh_and_keep_the_generator),
      cmocka_unit_test(test_each_replay_returns_to_its_own_saved_offset),
      cmocka_unit_test(test_bad_input_leaves_the_generator_alone),
      cmocka_unit_test(test_a_chance_above_one_asserts),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
