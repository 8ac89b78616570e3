/* The kernels as a C program calls them. The comparison with PyTorch is in tests/kernels. */
#include "kernel_support.h"

#define FLOATS(...) ((float[]){__VA_ARGS__})
#define EXPECT(array, ...) \
  assert_memory_equal(array, FLOATS(__VA_ARGS__), sizeof FLOATS(__VA_ARGS__))

static void test_fills(void **state) {
  (void)state;
  float out[6];
  SUCCEEDS(gg_fill(HERE, VECTOR(out, GG_F32, 6), INTEGER(7)));
  SUCCEEDS(gg_fill(HERE, &(gg_tensor){out, GG_F32, 2, AXES(3, 4), AXES(2, 0)}, REAL(0.5)));
  EXPECT(out, 0.5f, 7, 0.5f, 7, 0.5f, 7);
  SUCCEEDS(gg_eye(HERE, MATRIX(out, GG_F32, 2, 3)));
  EXPECT(out, 1, 0, 0, 0, 1, 0);
  SUCCEEDS(gg_arange(HERE, TRANSPOSED(out, GG_F32, 2, 3), INTEGER(1), REAL(0.5)));
  EXPECT(out, 1, 2.5f, 1.5f, 3, 2, 3.5f);
  SUCCEEDS(gg_linspace(HERE, VECTOR(out, GG_F32, 5), 1, 0));
  EXPECT(out, 1, 0.75f, 0.5f, 0.25f, 0);
  SUCCEEDS(gg_logspace(HERE, VECTOR(out, GG_F32, 4), 0, 3, 2));
  EXPECT(out, 1, 2, 4, 8);
}

static void test_a_transposing_copy_moves_every_item(void **state) {
  (void)state;
  enum { ROWS = 301, COLUMNS = 259 };
  static int32_t in[COLUMNS][ROWS];
  static double out[ROWS][COLUMNS];
  SUCCEEDS(gg_arange(HERE, MATRIX(in, GG_I32, COLUMNS, ROWS), INTEGER(0), INTEGER(1)));
  ON_EACH_HOST(step) {
    memset(out, 0, sizeof out);
    SUCCEEDS(gg_convert(HERE, MATRIX(out, GG_F64, ROWS, COLUMNS),
                        TRANSPOSED(in, GG_I32, ROWS, COLUMNS)));
    for (int i = 0; i < ROWS; i++)
      for (int k = 0; k < COLUMNS; k++) assert_true(out[i][k] == k * ROWS + i);
  }
}

static void test_concatenation_converts_its_pieces(void **state) {
  (void)state;
  float out[6];
  const gg_tensor pieces[] = {*MATRIX(((int8_t[]){1, 2}), GG_I8, 2, 1), *MATRIX(NULL, GG_F32, 2, 0),
                              *TRANSPOSED(FLOATS(3, 4, 5, 6), GG_F32, 2, 2)};
  SUCCEEDS(gg_concatenate(HERE, MATRIX(out, GG_F32, 2, 3), pieces, 3, 1));
  EXPECT(out, 1, 3, 5, 2, 4, 6);
  FAILS(GG_ERR_INVALID_ARGUMENT, gg_concatenate(HERE, MATRIX(out, GG_F32, 2, 3), pieces, 2, 1));
  FAILS(GG_ERR_INVALID_ARGUMENT, gg_concatenate(HERE, MATRIX(out, GG_F32, 2, 3), pieces, 3, 0));
}

static void test_map_broadcasts_and_works_in_place(void **state) {
  (void)state;
  float items[] = {1, 2, 3, 4, 5, 6};
  const gg_tensor *out = MATRIX(items, GG_F32, 2, 3);
  const gg_operand inputs[] = {
      {out}, {MATRIX(((int16_t[]){1, -1}), GG_I16, 2, 1)}, {.scalar = INTEGER(10)}};
  SUCCEEDS(gg_map(HERE, GG_ADD_SCALED, GG_F32, out, inputs, 3));
  EXPECT(items, 11, 12, 13, -6, -5, -4);
}

static void test_reductions(void **state) {
  (void)state;
  static const struct {
    gg_reduction reduction;
    double parameter;
    float of_rows[2];
  } cases[] = {{GG_REDUCE_SUM, 0, {3, -3}},   {GG_REDUCE_PROD, 0, {-4, 0}},
               {GG_REDUCE_MAX, 0, {2, 1}},    {GG_REDUCE_MIN, 0, {-1, -4}},
               {GG_REDUCE_ARGMAX, 0, {0, 2}}, {GG_REDUCE_ARGMIN, 0, {1, 1}},
               {GG_REDUCE_MEAN, 0, {1, -1}},  {GG_REDUCE_NORM, 1, {5, 5}},
               {GG_REDUCE_NORM, 0, {3, 2}},   {GG_REDUCE_NORM, INFINITY, {2, 4}},
               {GG_REDUCE_VAR, 1, {3, 7}},    {GG_REDUCE_STD, 1, {1.7320508f, 2.6457513f}}};
  for (size_t i = 0; i < GG_COUNTOF(cases); i++) {
    float out[2];
    SUCCEEDS(gg_reduce(HERE, cases[i].reduction, MATRIX(out, GG_F32, 2, 1),
                       MATRIX(FLOATS(2, -1, 2, 0, -4, 1), GG_F32, 2, 3), cases[i].parameter));
    if (out[0] != cases[i].of_rows[0] || out[1] != cases[i].of_rows[1])
      fail_msg("case %zu gave %g and %g", i, out[0], out[1]);
  }
}

static void test_indexing(void **state) {
  (void)state;
  float out[6];
  const gg_tensor *source = MATRIX(FLOATS(1, 2, 3, 4, 5, 6), GG_F32, 2, 3);
  const gg_tensor *index = MATRIX(((int32_t[]){2, 0, 1, 1}), GG_I32, 2, 2);
  SUCCEEDS(gg_gather(HERE, MATRIX(out, GG_F32, 2, 2), source, 1, index));
  EXPECT(out, 3, 1, 5, 5);
  SUCCEEDS(gg_index_select(HERE, MATRIX(out, GG_F32, 2, 3), source, 0,
                           VECTOR(((int64_t[]){1, 0}), GG_I64, 2)));
  EXPECT(out, 4, 5, 6, 1, 2, 3);
  SUCCEEDS(gg_scatter(HERE, MATRIX(out, GG_F32, 2, 3), (gg_operand){source}, 1, index));
  EXPECT(out, 2, 5, 1, 1, 5, 3);
  SUCCEEDS(gg_scatter(HERE, MATRIX(out, GG_F32, 2, 3), (gg_operand){.scalar = REAL(9)}, 1, index));
  EXPECT(out, 9, 5, 9, 1, 9, 3);
}

static int largest_side;

static void plain_sgemm(const char *order_a, const char *order_b, const int *m, const int *n,
                        const int *k, const void *alpha, const void *a, const int *lda,
                        const void *b, const int *ldb, const void *beta, void *c, const int *ldc) {
  largest_side = GG_MAX(largest_side, GG_MAX(*m, GG_MAX(*n, *k)));
  for (int i = 0; i < *m; i++) {
    for (int j = 0; j < *n; j++) {
      float sum = 0, *out = (float *)c + i + j * *ldc, kept = *(const float *)beta;
      for (int at = 0; at < *k; at++)
        sum += ((const float *)a)[*order_a == 'n' ? i + at * *lda : at + i * *lda] *
               ((const float *)b)[*order_b == 'n' ? at + j * *ldb : j + at * *ldb];
      *out = *(const float *)alpha * sum + (kept != 0 ? kept * *out : 0);
    }
  }
}

static void test_products_go_through_the_lent_blas(void **state) {
  (void)state;
  float out[4];
  const gg_tensor *a = MATRIX(FLOATS(1, 2, 3, 4, 5, 6), GG_F32, 2, 3);
  const gg_tensor *b = TRANSPOSED(FLOATS(1, 0, 1, 0, 1, 0), GG_F32, 3, 2);
  const gg_tensor *bias = VECTOR(FLOATS(10, 20), GG_F32, 2);
  FAILS(GG_ERR_STATE, gg_matmul(HERE, MATRIX(out, GG_F32, 2, 2), a, b, NULL, 1, 0));
  gg_set_blas(plain_sgemm, NULL);
  SUCCEEDS(gg_matmul(HERE, MATRIX(out, GG_F32, 2, 2), a, b, NULL, 1, 1));
  EXPECT(out, 4, 2, 10, 5);
  SUCCEEDS(gg_matmul(HERE, TRANSPOSED(out, GG_F32, 2, 2), a, b, bias, 2, -1));
  EXPECT(out, -2, 10, -16, -10);
  SUCCEEDS(gg_matmul(HERE, MATRIX(out, GG_F32, 2, 2), MATRIX(NULL, GG_F32, 2, 0),
                     MATRIX(NULL, GG_F32, 0, 2), bias, 1, 3));
  EXPECT(out, 30, 60, 30, 60);
  FAILS(GG_ERR_INVALID_ARGUMENT, gg_matmul(HERE, MATRIX(out, GG_F32, 2, 2), a, a, NULL, 1, 0));
}

/* A sum that was rounded after each tile would lose all of the ones. */
static void test_half_products_are_tiled_and_round_once(void **state) {
  (void)state;
  enum { DEPTH = 3 * 1024, ONE = 0x3F80, TWO_TO_18 = 0x4880 };
  static uint16_t left[DEPTH], right[DEPTH];
  uint16_t out;
  for (int i = 0; i < DEPTH; i++) left[i] = right[i] = ONE;
  left[0] = TWO_TO_18; /* the sum is 2^18 + 3071, just under a tie */
  largest_side = 0;
  gg_set_blas(plain_sgemm, NULL);
  SUCCEEDS(gg_matmul(HERE, MATRIX(&out, GG_BF16, 1, 1), MATRIX(left, GG_BF16, 1, DEPTH),
                     MATRIX(right, GG_BF16, DEPTH, 1), NULL, 1, 0));
  assert_int_equal(out, TWO_TO_18 + 1);
  assert_int_equal(largest_side, 1024);
}

static void test_a_graph_keeps_descriptors_and_scalars(void **state) {
  (void)state;
  float items[] = {1, 2};
  gg_target target = {0};
  gg_graph *graph;
  SUCCEEDS(gg_stream_synchronize(HERE.stream));
  SUCCEEDS(gg_stream_create(0, 0, &target.stream));
  SUCCEEDS(gg_capture_begin(target.stream, GG_CAPTURE_GLOBAL));
  int64_t size = 2;
  const gg_tensor out = {items, GG_F32, 1, &size, AXES(1)};
  gg_operand inputs[] = {{&out}, {.scalar = REAL(3)}};
  SUCCEEDS(gg_map(target, GG_MUL, GG_F32, &out, inputs, 2));
  SUCCEEDS(gg_capture_end(target.stream, &graph));
  EXPECT(items, 1, 2);
  size = 1;
  inputs[1].scalar = REAL(0);
  SUCCEEDS(gg_graph_launch(graph, target.stream));
  SUCCEEDS(gg_graph_launch(graph, target.stream));
  EXPECT(items, 9, 18);
  gg_graph_destroy(graph);
  SUCCEEDS(gg_stream_synchronize(target.stream));
}

static void test_kernels_race_only_on_the_items_they_touch(void **state) {
  (void)state;
  float items[8];
  gg_target other = {.name = "the other fill"};
  SUCCEEDS(gg_stream_synchronize(HERE.stream));
  SUCCEEDS(gg_stream_create(0, 0, &other.stream));
  SUCCEEDS(gg_fill(HERE, &(gg_tensor){items, GG_F32, 1, AXES(4), AXES(2)}, REAL(1)));
  SUCCEEDS(gg_fill(other, &(gg_tensor){items + 1, GG_F32, 1, AXES(4), AXES(2)}, REAL(2)));
  FAILS(GG_ERR_RACE, gg_fill(other, VECTOR(items, GG_F32, 1), REAL(3)));
  assert_non_null(strstr(gg_last_error(), "the other fill"));
  SUCCEEDS(gg_device_synchronize(0));
}

static void test_bad_input_is_refused(void **state) {
  (void)state;
  float items[8] = {0}, more[8] = {0};
  const gg_tensor *out = VECTOR(items, GG_F32, 4), *in = VECTOR(more, GG_F32, 4);
  const struct {
    const char *name;
    const gg_tensor *out, *in;
  } copies[] = {{"no output", NULL, in},
                {"no data", VECTOR(NULL, GG_F32, 4), in},
                {"no sizes", &(gg_tensor){items, GG_F32, 1}, in},
                {"too many axes", &(gg_tensor){items, GG_F32, 65, AXES(1), AXES(1)}, in},
                {"negative size", VECTOR(items, GG_F32, -1), in},
                {"too many items", MATRIX(items, GG_F32, 1LL << 40, 1LL << 40), in},
                {"misaligned", VECTOR((char *)items + 1, GG_F32, 4), in},
                {"repeated output", &(gg_tensor){items, GG_F32, 1, AXES(4), AXES(0)}, in},
                {"other size", out, VECTOR(more, GG_F32, 3)},
                {"higher rank", out, MATRIX(more, GG_F32, 1, 4)},
                {"shifted overlap", out, VECTOR(items + 1, GG_F32, 4)},
                {"broadcast overlap", out, VECTOR(items, GG_F32, 1)}};
  for (size_t i = 0; i < GG_COUNTOF(copies); i++)
    if (gg_convert(HERE, copies[i].out, copies[i].in) != GG_ERR_INVALID_ARGUMENT)
      fail_msg("%s was accepted", copies[i].name);
  const gg_operand inputs[] = {{in}, {in}};
  FAILS(GG_ERR_UNSUPPORTED, gg_convert(HERE, VECTOR(items, GG_OTHER_DTYPE, 4), in));
  FAILS(GG_ERR_UNSUPPORTED, gg_map(HERE, GG_XOR, GG_F32, out, inputs, 2));
  FAILS(GG_ERR_INVALID_ARGUMENT, gg_map(HERE, GG_ADD, GG_F32, out, inputs, 1));
  FAILS(GG_ERR_INVALID_ARGUMENT, gg_map(HERE, GG_OP_COUNT, GG_F32, out, inputs, 2));
  FAILS(GG_ERR_INVALID_ARGUMENT,
        gg_reduce(HERE, GG_REDUCE_MAX, VECTOR(items, GG_F32, 1), VECTOR(NULL, GG_F32, 0), 0));
  FAILS(GG_ERR_INVALID_ARGUMENT, gg_reduce(HERE, GG_REDUCE_SUM, VECTOR(items, GG_F32, 2), in, 0));
  FAILS(GG_ERR_UNSUPPORTED, gg_gather(HERE, out, in, 0, in));
  FAILS(GG_ERR_INVALID_ARGUMENT, gg_gather(HERE, out, in, 1, VECTOR(more, GG_I32, 4)));
}

/* Last, because the error is sticky. */
static void test_a_stray_index_asserts(void **state) {
  (void)state;
  float out[2];
  FAILS(GG_ERR_DEVICE_ASSERT,
        gg_gather(HERE, VECTOR(out, GG_F32, 2), VECTOR(FLOATS(1, 2), GG_F32, 2), 0,
                  VECTOR(((int64_t[]){0, -1}), GG_I64, 2)));
  assert_non_null(strstr(gg_last_error(), "index -1 is out of bounds for a dimension of size 2"));
}

int main(void) {
  if (gg_races_set_mode(GG_RACES_ERROR)) return 1;
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(test_fills),
      cmocka_unit_test(test_a_transposing_copy_moves_every_item),
      cmocka_unit_test(test_concatenation_converts_its_pieces),
      cmocka_unit_test(test_map_broadcasts_and_works_in_place),
      cmocka_unit_test(test_reductions),
      cmocka_unit_test(test_indexing),
      cmocka_unit_test(test_products_go_through_the_lent_blas),
      cmocka_unit_test(test_half_products_are_tiled_and_round_once),
      cmocka_unit_test(test_a_graph_keeps_descriptors_and_scalars),
      cmocka_unit_test(test_kernels_race_only_on_the_items_they_touch),
      cmocka_unit_test(test_bad_input_is_refused),
      cmocka_unit_test(test_a_stray_index_asserts),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
