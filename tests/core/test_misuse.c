/* Bad handles, malformed descriptions and requests past a limit get errors. */
#include "ghostgpu_kernels.h"
#include "stream/stream.h"
#include "support.h"

#define AXES(...) ((const int64_t[]){__VA_ARGS__})
#define INVALID(call) EXPECT(GG_ERR_INVALID_ARGUMENT, call)
#define REFUSED(call) EXPECT(GG_ERR_INVALID_HANDLE, call)
#define IGNORED(call)                   \
  do {                                  \
    gg_set_error("nothing has failed"); \
    call;                               \
    assert_error_has("is not a live");  \
  } while (0)

static gg_stream *stream;
static gg_event *event;
static gg_graph *graph;
static gg_generator *generator;
static float *floats;

static gg_graph *empty_graph(void) {
  gg_graph *made;
  OK(gg_capture_begin(stream, GG_CAPTURE_GLOBAL));
  OK(gg_capture_end(stream, &made));
  return made;
}

static gg_status draw_floats(gg_stream *on, gg_generator *from) {
  gg_tensor out = {floats, GG_F32, 1, AXES(4), AXES(1)};
  return gg_random((gg_target){on}, from, GG_UNIFORM, &out, 1, 2);
}

static void *new_stream(void) {
  gg_stream *made;
  OK(gg_stream_create(0, 0, &made));
  return made;
}

static void *new_event(void) {
  gg_event *made;
  OK(gg_event_create(&made));
  return made;
}

static void *new_graph(void) { return empty_graph(); }

static void *new_generator(void) {
  gg_generator *made;
  OK(gg_generator_create(1, &made));
  return made;
}

static void end_stream(void *it) { OK(gg_stream_destroy(it)); }
static void end_event(void *it) { gg_event_destroy(it); }
static void end_graph(void *it) { gg_graph_destroy(it); }
static void end_generator(void *it) { gg_generator_release(it); }

static void refuse_stream(void *bad) {
  bool idle;
  gg_graph *captured;
  void *address;
  REFUSED(gg_stream_destroy(bad));
  REFUSED(gg_stream_synchronize(bad));
  REFUSED(gg_stream_query(bad, &idle));
  REFUSED(gg_stream_delay(bad, 1));
  REFUSED(gg_stream_wait_event(bad, event));
  REFUSED(gg_stream_wait_stream(bad, stream));
  REFUSED(gg_stream_wait_stream(stream, bad));
  REFUSED(gg_event_record(event, bad));
  REFUSED(touch(bad, floats, 4, GG_READ));
  REFUSED(gg_copy(bad, floats, floats + 1, 4));
  REFUSED(gg_capture_begin(bad, GG_CAPTURE_GLOBAL));
  REFUSED(gg_capture_end(bad, &captured));
  REFUSED(gg_graph_launch(graph, bad));
  REFUSED(draw_floats(bad, generator));
  REFUSED(gg_fill((gg_target){bad}, &(gg_tensor){floats, GG_F32}, (gg_scalar){0}));
  REFUSED(gg_cache_alloc(bad, 1, &address));
  REFUSED(gg_cache_record_stream(floats, bad));
  assert_false(gg_stream_is_capturing(bad));
}

static void refuse_event(void *bad) {
  bool complete;
  double milliseconds;
  REFUSED(gg_event_record(bad, stream));
  REFUSED(gg_stream_wait_event(stream, bad));
  REFUSED(gg_event_synchronize(bad));
  REFUSED(gg_event_query(bad, &complete));
  REFUSED(gg_event_elapsed(bad, event, &milliseconds));
  REFUSED(gg_event_elapsed(event, bad, &milliseconds));
  IGNORED(gg_event_make_external(bad));
  if (bad) IGNORED(gg_event_destroy(bad));
}

static void refuse_graph(void *bad) {
  REFUSED(gg_graph_launch(bad, stream));
  IGNORED(gg_graph_size(bad));
  if (bad) IGNORED(gg_graph_destroy(bad));
}

static void refuse_generator(void *bad) {
  REFUSED(gg_generator_set(bad, (gg_generator_state){0}));
  REFUSED(draw_floats(stream, bad));
  IGNORED(gg_generator_retain(bad));
  IGNORED(gg_generator_advance(bad, 4));
  if (bad) IGNORED(gg_generator_release(bad));
}

static const struct {
  void *(*create)(void);
  void (*destroy)(void *it), (*refuse)(void *bad);
} kinds[] = {{new_stream, end_stream, refuse_stream},
             {new_event, end_event, refuse_event},
             {new_graph, end_graph, refuse_graph},
             {new_generator, end_generator, refuse_generator}};

TEST(null_and_foreign_handles_are_refused) {
  void *const live[] = {stream, event, graph, generator};
  for (size_t k = 0; k < GG_COUNTOF(kinds); k++) {
    void *const strays[] = {NULL, (void *)8, (void *)UINTPTR_MAX, floats, (char *)live[k] + 8};
    for (size_t i = 0; i < GG_COUNTOF(strays); i++) kinds[k].refuse(strays[i]);
    for (size_t other = 0; other < GG_COUNTOF(live); other++)
      if (other != k) kinds[k].refuse(live[other]);
  }
  OK(gg_event_record(event, stream));
  OK(gg_graph_launch(graph, stream));
  OK(draw_floats(stream, generator));
}

TEST(a_destroyed_handle_is_refused_for_as_long_as_promised) {
  for (size_t k = 0; k < GG_COUNTOF(kinds); k++) {
    void *stale = kinds[k].create();
    kinds[k].destroy(stale);
    for (int i = 0; i < GG_STALE_HANDLES - 1; i++) kinds[k].destroy(kinds[k].create());
    void *last = kinds[k].create();
    kinds[k].refuse(stale);
    kinds[k].destroy(last);
    void *reused = kinds[k].create();
    assert_ptr_equal(reused, stale);
    kinds[k].destroy(reused);
  }
}

TEST(a_graph_outlives_the_handles_that_it_captured) {
  gg_event *recorded = new_event();
  gg_generator *source = new_generator();
  gg_graph *captured;
  gg_event_make_external(recorded);
  OK(gg_capture_begin(stream, GG_CAPTURE_GLOBAL));
  OK(gg_event_record(recorded, stream));
  OK(gg_stream_wait_event(stream, recorded));
  OK(draw_floats(stream, source));
  OK(gg_capture_end(stream, &captured));
  gg_event_destroy(recorded);
  gg_generator_release(source);
  refuse_event(recorded);
  refuse_generator(source);
  floats[0] = 0;
  OK(gg_graph_launch(captured, stream));
  assert_true(floats[0] >= 1);
  gg_graph_destroy(captured);
}

static gg_status destroy_graph(void *own) {
  gg_graph_destroy(*(gg_graph **)own);
  return GG_OK;
}

TEST(a_graph_that_is_destroyed_during_its_launch_finishes) {
  gg_graph *doomed;
  OK(gg_capture_begin(stream, GG_CAPTURE_GLOBAL));
  OK(gg_launch(stream, &(gg_work){"destroy", destroy_graph, (void *)&doomed}));
  OK(draw_floats(stream, generator));
  OK(gg_capture_end(stream, &doomed));
  floats[0] = 0;
  OK(gg_graph_launch(doomed, stream));
  assert_true(floats[0] >= 1);
  refuse_graph(doomed);
}

TEST(memory_is_freed_once_and_only_by_its_keeper) {
  void *own, *block, *pinned, *first, *second;
  OK(gg_malloc(0, 512, &own));
  OK(gg_cache_alloc(stream, 32 * GG_MIB, &block));
  OK(gg_pinned_alloc(64, &pinned));
  INVALID(gg_free(block));
  INVALID(gg_free(pinned));
  INVALID(gg_unpin(own));
  EXPECT(GG_ERR_STATE, gg_cache_free(own));
  gg_pinned_free(own);
  gg_pinned_free((char *)pinned + 1);
  assert_int_equal(gg_pinned_get_stats().active_requests.current, 1);

  OK(gg_free(own));
  INVALID(gg_free(own));
  OK(gg_cache_free(block));
  EXPECT(GG_ERR_STATE, gg_cache_free(block));
  gg_pinned_free(pinned);
  gg_pinned_free(pinned);
  OK(gg_pinned_alloc(64, &first));
  OK(gg_pinned_alloc(64, &second));
  assert_ptr_not_equal(first, second);
  OK(gg_cache_empty());
}

TEST(a_pool_lasts_as_long_as_its_route) {
  void *block;
  gg_pool_id pool = gg_pool_new_id(true);
  OK(gg_pool_begin_allocating(0, pool, GG_FILTER_ALL));
  OK(gg_pool_release(0, pool, true));
  OK(gg_cache_empty());
  OK(gg_cache_alloc(stream, 1, &block));
  OK(gg_cache_free(block));
  OK(gg_pool_end_allocating(0, pool));
}

TEST(null_results_are_refused) {
  uint64_t bytes;
  INVALID(gg_device_get(NULL));
  INVALID(gg_device_exchange(0, NULL));
  INVALID(gg_device_card(0, NULL));
  INVALID(gg_malloc(0, 1, NULL));
  INVALID(gg_malloc_pinned(1, NULL));
  INVALID(gg_memory_info(0, NULL, &bytes));
  INVALID(gg_memory_info(0, &bytes, NULL));
  INVALID(gg_stream_default(0, NULL));
  INVALID(gg_stream_create(0, 0, NULL));
  INVALID(gg_stream_query(stream, NULL));
  INVALID(gg_event_create(NULL));
  INVALID(gg_event_query(event, NULL));
  INVALID(gg_event_elapsed(event, event, NULL));
  INVALID(gg_capture_end(stream, NULL));
  INVALID(gg_generator_create(0, NULL));
}

TEST(sizes_that_overflow_are_refused) {
  static const size_t sizes[] = {SIZE_MAX, SIZE_MAX - 511, SIZE_MAX / 2 + 1};
  for (size_t i = 0; i < GG_COUNTOF(sizes); i++) {
    void *address;
    char host[2];
    gg_share share;
    EXPECT(GG_ERR_DEVICE_MEMORY, gg_malloc(0, sizes[i], &address));
    EXPECT(GG_ERR_DEVICE_MEMORY, gg_cache_alloc(stream, sizes[i], &address));
    EXPECT(GG_ERR_HOST_MEMORY, gg_malloc_pinned(sizes[i], &address));
    EXPECT(GG_ERR_HOST_MEMORY, gg_pinned_alloc(sizes[i], &address));
    EXPECT(GG_ERR_HOST_MEMORY, gg_scratch_alloc(sizes[i], &address));
    INVALID(gg_copy(stream, host, host + 1, sizes[i]));
    INVALID(gg_cache_share(floats, sizes[i], &share));
  }
}

TEST(malformed_work_is_refused) {
  const gg_access cases[] = {
      {floats, 4, GG_READ, -1},
      {floats, 4, GG_READ, 1, NULL, AXES(1)},
      {floats, 4, GG_READ, 1, AXES(1), NULL},
      {floats, 4, GG_READ, 1, AXES(-1), AXES(1)},
      {floats, 4, GG_READ, 1, AXES(2), AXES(-1)},
      {floats, 4, GG_READ, 1, AXES(INT64_MAX), AXES(2)},
      {floats, 1, GG_READ, 2, AXES(2, 2), AXES(INT64_MAX / 2 + 1, INT64_MAX / 2 + 1)},
      {floats, 8, GG_READ, 1, AXES(INT64_MAX / 4), AXES(1)},
      {floats, SIZE_MAX, GG_READ},
      {(void *)(UINTPTR_MAX - 3), 8, GG_READ}};
  for (size_t i = 0; i < GG_COUNTOF(cases); i++)
    if (gg_launch(stream, &(gg_work){"bad", nothing, NULL, &cases[i], 1}) !=
        GG_ERR_INVALID_ARGUMENT)
      fail_msg("case %zu was not refused", i);
  INVALID(gg_launch(stream, NULL));
  INVALID(gg_launch(stream, &(gg_work){NULL, nothing}));
  INVALID(gg_launch(stream, &(gg_work){"no function"}));
  INVALID(gg_launch(stream, &(gg_work){"no accesses", nothing, .access_count = 1}));
  INVALID(gg_launch(stream, &(gg_work){"no context", nothing, .context_size = 1}));

  /* PyTorch has such tensors. */
  const gg_access odd[] = {{NULL, 4, GG_WRITE, 2, AXES(INT64_MAX, 0), AXES(INT64_MAX, 1)},
                           {floats, 4, GG_READ, 2, AXES(1, INT64_MAX), AXES(INT64_MAX, 0)}};
  OK(gg_launch(stream, &(gg_work){"odd", nothing, NULL, odd, GG_COUNTOF(odd)}));
}

/* Every kernel, with `bad` in each of its places in turn. */
static void refuse_tensor(gg_status expected, const gg_tensor *bad) {
  const gg_target on = {stream};
  const gg_tensor *a = &(gg_tensor){floats, GG_F32, 2, AXES(1, 1), AXES(1, 1)};
  const gg_tensor *b = &(gg_tensor){floats + 4, GG_F32, 2, AXES(1, 1), AXES(1, 1)};
  const gg_scalar zero = {0};
  EXPECT(expected, gg_fill(on, bad, zero));
  EXPECT(expected, gg_eye(on, bad));
  EXPECT(expected, gg_arange(on, bad, zero, zero));
  EXPECT(expected, gg_linspace(on, bad, 0, 1));
  EXPECT(expected, gg_logspace(on, bad, 0, 1, 2));
  EXPECT(expected, gg_random(on, generator, GG_UNIFORM, bad, 0, 1));
  EXPECT(expected, gg_random_integers(on, generator, bad, 0, 2));
  EXPECT(expected, gg_random_naturals(on, generator, bad));
  EXPECT(expected, gg_random_permutation(on, generator, bad));
  for (int place = 0; place < 3; place++) {
    const gg_tensor *t[] = {a, b, &(gg_tensor){floats + 8, GG_F32, 2, AXES(1, 1), AXES(1, 1)}};
    t[place] = bad;
    EXPECT(expected, gg_gather(on, t[0], t[1], 0, t[2]));
    EXPECT(expected, gg_index_select(on, t[0], t[1], 0, t[2]));
    EXPECT(expected, gg_matmul(on, t[0], t[1], t[2], NULL, 1, 0));
    EXPECT(expected, gg_dropout(on, generator, t[0], t[1], t[2], 0.5));
    if (t[2]) EXPECT(expected, gg_scatter(on, t[0], (gg_operand){t[2]}, 0, t[1]));
    if (place == 2) continue;
    EXPECT(expected, gg_convert(on, t[0], t[1]));
    EXPECT(expected, gg_concatenate(on, t[0], t[1], 1, 0));
    EXPECT(expected, gg_reduce(on, GG_REDUCE_SUM, t[0], t[1], 0));
    EXPECT(expected, gg_random_trials(on, generator, t[0], t[1]));
    EXPECT(expected, gg_random_choices(on, generator, t[0], t[1]));
    if (t[1]) EXPECT(expected, gg_map(on, GG_NEG, GG_F32, t[0], &(gg_operand){t[1]}, 1));
  }
}

TEST(malformed_tensors_are_refused_by_every_kernel) {
  static int64_t ones[GG_MAX_RANK + 1];
  for (size_t i = 0; i < GG_COUNTOF(ones); i++) ones[i] = 1;
  float *own = floats + 12;
  const int64_t half = (int64_t)1 << 32;
  const gg_tensor cases[] = {{NULL, GG_F32},
                             {(char *)own + 1, GG_F32},
                             {own, GG_F32, -1},
                             {own, GG_F32, GG_MAX_RANK + 1, ones, ones},
                             {own, GG_F32, 1, NULL, ones},
                             {own, GG_F32, 1, ones, NULL},
                             {own, GG_F32, 1, AXES(-1), ones},
                             {own, GG_F32, 1, AXES(2), AXES(-1)},
                             {own, GG_F32, 1, AXES(2), AXES(INT64_MAX / 4)},
                             {own, GG_F32, 2, ones, AXES(INT64_MAX, INT64_MAX)},
                             {own, GG_F32, 2, AXES(half, half), ones},
                             {own, GG_F32, 3, AXES(0, half, half), ones},
                             {(void *)(UINTPTR_MAX - 3), GG_F32, 1, AXES(2), ones}};
  for (size_t i = 0; i < GG_COUNTOF(cases); i++) refuse_tensor(GG_ERR_INVALID_ARGUMENT, &cases[i]);
  refuse_tensor(GG_ERR_INVALID_ARGUMENT, NULL);
  refuse_tensor(GG_ERR_UNSUPPORTED, &(gg_tensor){own, GG_OTHER_DTYPE});
  OK(gg_fill((gg_target){stream}, &(gg_tensor){own, GG_F32, GG_MAX_RANK, ones, ones},
             (gg_scalar){.real = 3}));
  assert_true(*own == 3);
}

TEST(empty_tensors_need_no_address) {
  const gg_target on = {stream};
  const gg_tensor *none = &(gg_tensor){NULL, GG_F32, 2, AXES(3, 0), AXES(1, 1)};
  const gg_tensor *column = &(gg_tensor){floats, GG_F32, 2, AXES(3, 1), AXES(1, 1)};
  const gg_tensor *index = &(gg_tensor){floats + 8, GG_I64, 2, AXES(3, 1), AXES(1, 1)};
  OK(gg_convert(on, none, none));
  OK(gg_concatenate(on, none, none, 1, 0));
  OK(gg_eye(on, none));
  OK(gg_linspace(on, none, 0, 1));
  OK(gg_reduce(on, GG_REDUCE_PROD, column, none, 0));
  assert_true(floats[0] == 1 && floats[2] == 1);
  OK(gg_fill(on, index, (gg_scalar){0}));
  EXPECT(GG_ERR_DEVICE_ASSERT, gg_gather(on, column, none, 1, index));
  assert_true(gg_clear_sticky());
  EXPECT(GG_ERR_DEVICE_ASSERT, gg_random_choices(on, generator, index, none));
  assert_true(gg_clear_sticky());
}

TEST(a_handle_past_the_limit_is_refused) {
  static gg_generator *made[GG_MAX_HANDLES];
  gg_generator *extra;
  for (int i = 1; i < GG_MAX_HANDLES; i++) made[i] = new_generator();
  EXPECT(GG_ERR_UNSUPPORTED, gg_generator_create(0, &extra));
  assert_error_has("at most 1048576 generators");
  for (int i = 1; i < GG_MAX_HANDLES; i++) gg_generator_release(made[i]);
  gg_generator_release(new_generator());
}

TEST(a_node_past_the_limit_is_refused) {
  const gg_work work = {"nothing", nothing};
  gg_graph *full;
  OK(gg_capture_begin(stream, GG_CAPTURE_GLOBAL));
  for (int i = 0; i < GG_MAX_GRAPH_NODES; i++) OK(gg_launch(stream, &work));
  EXPECT(GG_ERR_UNSUPPORTED, gg_launch(stream, &work));
  assert_error_has("at most 1048576 nodes");
  OK(gg_capture_end(stream, &full));
  assert_int_equal(gg_graph_size(full), GG_MAX_GRAPH_NODES);
  gg_graph_destroy(full);
}

static int set_up(__attribute__((unused)) void **state) {
  OK(gg_configure("t4", NULL));
  OK(gg_malloc(0, 16 * sizeof *floats, (void **)&floats));
  stream = new_stream();
  event = new_event();
  graph = new_graph();
  generator = new_generator();
  return 0;
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(null_and_foreign_handles_are_refused),
      cmocka_unit_test(a_destroyed_handle_is_refused_for_as_long_as_promised),
      cmocka_unit_test(a_graph_outlives_the_handles_that_it_captured),
      cmocka_unit_test(a_graph_that_is_destroyed_during_its_launch_finishes),
      cmocka_unit_test(memory_is_freed_once_and_only_by_its_keeper),
      cmocka_unit_test(a_pool_lasts_as_long_as_its_route),
      cmocka_unit_test(null_results_are_refused),
      cmocka_unit_test(sizes_that_overflow_are_refused),
      cmocka_unit_test(malformed_work_is_refused),
      cmocka_unit_test(malformed_tensors_are_refused_by_every_kernel),
      cmocka_unit_test(empty_tensors_need_no_address),
      cmocka_unit_test(a_handle_past_the_limit_is_refused),
      cmocka_unit_test(a_node_past_the_limit_is_refused),
  };
  return cmocka_run_group_tests(tests, set_up, NULL);
}
