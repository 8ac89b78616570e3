/* Eight threads use four devices at once. It says most under ThreadSanitizer. */
#include <pthread.h>

#include "ghostgpu_kernels.h"
#include "ghostgpu_measuring.h"
#include "support.h"

enum { THREADS = 8, DEVICES = 4, ROUNDS = 150, ITEMS = 64 };

static const int64_t all_items[] = {ITEMS}, one[] = {1};
static gg_generator *common_generator;
static gg_event *common_event;
static _Atomic(gg_event *) passing_event; /* may have been destroyed by the time it is used */

typedef struct worker {
  pthread_t thread;
  int index, device;
  gg_target on, side;
  gg_tensor values, sum;
  int64_t *pinned;
} worker;

static void add_one(const worker *w, gg_target on) {
  gg_operand terms[] = {{&w->values}, {.scalar = {.is_integer = true, .integer = 1}}};
  OK(gg_map(on, GG_ADD, GG_I64, &w->values, terms, 2));
}

static void add_in_graph(const worker *w) {
  gg_graph *graph;
  OK(gg_capture_begin(w->on.stream, GG_CAPTURE_THREAD_LOCAL));
  add_one(w, w->on);
  OK(gg_capture_end(w->on.stream, &graph));
  OK(gg_graph_launch(graph, w->on.stream));
  gg_graph_destroy(graph);
}

static void add_on_new_stream(const worker *w) {
  gg_target brief = {0};
  gg_event *event;
  OK(gg_stream_create(w->device, 0, &brief.stream));
  OK(gg_event_create(&event));
  OK(gg_stream_wait_stream(brief.stream, w->on.stream));
  add_one(w, brief);
  OK(gg_event_record(event, brief.stream));
  OK(gg_stream_destroy(brief.stream));
  OK(gg_stream_wait_event(w->on.stream, event));
  passing_event = event;
  gg_event_destroy(event);
}

static void use_common_things(const worker *w, uint64_t *seed) {
  gg_tensor drawn = {NULL, GG_F32, 1, all_items, one};
  OK(gg_cache_alloc(w->side.stream, sizeof(float) * ITEMS + draw(seed, 4 * GG_MIB), &drawn.data));
  gg_generator_retain(common_generator);
  OK(gg_random(w->side, common_generator, GG_UNIFORM, &drawn, 0, 1));
  gg_generator_release(common_generator);
  OK(gg_cache_record_stream(drawn.data, w->on.stream));
  OK(gg_cache_free(drawn.data));
  OK(gg_event_record(common_event, w->side.stream));
  OK(gg_event_synchronize(common_event));
  gg_status status = gg_stream_wait_event(w->side.stream, passing_event);
  assert_true(status == GG_OK || status == GG_ERR_INVALID_HANDLE);
  if (draw(seed, 8)) return;
  gg_snapshot snapshot;
  OK(gg_snapshot_take(true, &snapshot));
  gg_snapshot_free(&snapshot);
  OK(gg_cache_empty());
}

static void *work(void *own) {
  worker *w = own;
  uint64_t seed = (uint64_t)w->index;
  int current;
  w->values = (gg_tensor){NULL, GG_I64, 1, all_items, one};
  w->sum = (gg_tensor){NULL, GG_I64, 1, one, one};
  OK(gg_device_set(w->device));
  OK(gg_stream_create(w->device, 0, &w->on.stream));
  OK(gg_stream_from_pool((w->device + 1) % DEVICES, 0, &w->side.stream));
  OK(gg_malloc(w->device, ITEMS * sizeof(int64_t), &w->values.data));
  OK(gg_malloc(w->device, sizeof(int64_t), &w->sum.data));
  OK(gg_pinned_alloc(sizeof(int64_t), (void **)&w->pinned));
  OK(gg_fill(w->on, &w->values, (gg_scalar){.real = w->index}));
  for (int round = 1; round <= ROUNDS; round++) {
    gg_range_push("round");
    add_in_graph(w);
    add_on_new_stream(w);
    use_common_things(w, &seed);
    OK(gg_reduce(w->on, GG_REDUCE_SUM, &w->sum, &w->values, 0));
    OK(gg_copy(w->on.stream, w->pinned, w->sum.data, sizeof(int64_t)));
    OK(gg_stream_synchronize(w->on.stream));
    assert_int_equal(*w->pinned, ITEMS * (w->index + 2 * round));
    assert_int_equal(gg_range_pop(), 0);
  }
  OK(gg_device_get(&current));
  assert_int_equal(current, w->device);
  gg_pinned_free(w->pinned);
  OK(gg_free(w->values.data));
  OK(gg_free(w->sum.data));
  OK(gg_stream_destroy(w->on.stream));
  return NULL;
}

ISOLATED_TEST(eight_threads_share_four_devices) {
  worker workers[THREADS];
  OK(gg_configure("4xt4", "1GiB"));
  OK(gg_races_set_mode(GG_RACES_ERROR));
  OK(gg_timeline_start(GG_RECORD_EVENTS | GG_RECORD_USAGE));
  gg_history_configure(&(gg_history_options){.enabled = true, .max_entries = 100});
  OK(gg_generator_create(1, &common_generator));
  OK(gg_event_create(&common_event));
  for (int i = 0; i < THREADS; i++) {
    workers[i] = (worker){.index = i, .device = i % DEVICES};
    assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
  }
  for (int i = 0; i < THREADS; i++) pthread_join(workers[i].thread, NULL);

  assert_int_equal(gg_generator_advance(common_generator, 0).offset, 4 * THREADS * ROUNDS);
  OK(gg_cache_empty());
  for (int device = 0; device < DEVICES; device++) {
    uint64_t left, total;
    OK(gg_device_synchronize(device));
    OK(gg_memory_info(device, &left, &total));
    assert_int_equal(left, GG_GIB);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(eight_threads_share_four_devices)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
