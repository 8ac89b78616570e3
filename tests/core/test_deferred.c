#include <pthread.h>
#include <sys/mman.h>

#include "support.h"

static gg_stream *collective, *side, *far;
static char *memory;
static uint64_t waited; /* a bit for each ticket */
static gg_status outcome;

static void *take_lock(void *unused) {
  gg_memory_place(unused);
  return NULL;
}

/* It would never return if the core's lock were held. */
static gg_status wait_for(uint64_t ticket) {
  pthread_t other;
  assert_int_equal(pthread_create(&other, NULL, take_lock, NULL), 0);
  pthread_join(other, NULL);
  waited |= (uint64_t)1 << ticket;
  return outcome;
}

/* Reads the first 8 bytes, and writes the next 8. */
static void defer(gg_stream *stream, char *at, uint64_t ticket) {
  gg_access accesses[] = {{at, 8, GG_READ}, {at + 8, 8, GG_WRITE}};
  gg_work work = {"collective", nothing, NULL, accesses, 2};
  OK(gg_launch(stream, &work));
  OK(gg_defer(stream, &work, ticket));
}

static int set_up(__attribute__((unused)) void **state) {
  outcome = GG_OK;
  gg_set_deferred_hook(wait_for);
  for (int device = 0; device < 2; device++) OK(gg_device_synchronize(device));
  waited = 0;
  return 0;
}

TEST(work_waits_only_if_it_conflicts) {
  static const struct {
    size_t offset;
    unsigned mode;
    bool waits;
  } cases[] = {{0, GG_READ, false},
               {7, GG_WRITE, true},
               {8, GG_READ, true},
               {15, GG_WRITE, true},
               {16, GG_WRITE, false}};
  for (size_t i = 0; i < GG_COUNTOF(cases); i++) {
    waited = 0;
    defer(collective, memory, 1);
    OK(touch(side, memory + cases[i].offset, 1, cases[i].mode));
    if (!!waited != cases[i].waits) fail_msg("case %zu", i);
    gg_deferred_end(1);
  }
}

TEST(the_host_waits_for_what_comes_before_its_stream_event_or_device) {
  gg_event *event;
  bool idle;
  OK(gg_event_create(&event));
  defer(collective, memory, 1);
  OK(gg_event_record(event, collective));
  defer(collective, memory + 16, 2);
  OK(gg_stream_synchronize(side));
  OK(gg_event_query(event, &idle));
  assert_false(idle || waited);
  OK(gg_event_synchronize(event));
  assert_int_equal(waited, 1 << 1);

  OK(gg_stream_wait_stream(side, collective));
  defer(collective, memory + 32, 3);
  defer(far, memory + 48, 4);
  OK(gg_stream_query(side, &idle));
  assert_false(idle);
  OK(gg_stream_synchronize(side));
  assert_int_equal(waited, 1 << 1 | 1 << 2);
  OK(gg_device_synchronize(0));
  assert_int_equal(waited, 1 << 1 | 1 << 2 | 1 << 3);
  gg_event_destroy(event);
}

TEST(work_without_memory_is_waited_for_and_ended_work_is_not) {
  gg_work barrier = {"barrier", nothing};
  OK(gg_launch(collective, &barrier));
  OK(gg_defer(collective, &barrier, 1));
  defer(collective, memory, 2);
  gg_deferred_end(2);
  OK(gg_stream_synchronize(collective));
  assert_int_equal(waited, 1 << 1);
}

TEST(a_failed_wait_fails_the_call_and_can_be_repeated) {
  defer(collective, memory, 1);
  outcome = GG_ERR_PEER;
  EXPECT(GG_ERR_PEER, touch(side, memory, 1, GG_WRITE));
  EXPECT(GG_ERR_PEER, gg_stream_synchronize(collective));
  outcome = GG_OK;
  waited = 0;
  OK(gg_stream_synchronize(collective));
  assert_int_equal(waited, 1 << 1);
}

TEST(captured_work_waits_when_it_is_replayed) {
  gg_graph *graph;
  defer(collective, memory, 1);
  OK(gg_capture_begin(side, GG_CAPTURE_GLOBAL));
  OK(touch(side, memory, 1, GG_WRITE));
  OK(gg_capture_end(side, &graph));
  assert_int_equal(waited, 0);
  OK(gg_graph_launch(graph, side));
  assert_int_equal(waited, 1 << 1);
  gg_graph_destroy(graph);
}

static bool is_mapped(void *page) { return mprotect(page, 1, PROT_READ | PROT_WRITE) == 0; }

TEST(freed_memory_stays_mapped_until_the_work_has_been_waited_for) {
  char *brief;
  OK(gg_malloc(0, 16, (void **)&brief));
  defer(collective, brief, 1);
  OK(gg_stream_wait_stream(side, collective));
  OK(gg_free(brief));
  assert_true(is_mapped(brief));
  assert_int_equal(waited, 0);
  OK(gg_stream_synchronize(side));
  assert_int_equal(waited, 1 << 1);
  assert_false(is_mapped(brief));
}

TEST(a_synchronisation_between_launching_and_deferring_loses_nothing) {
  gg_work barrier = {"barrier", nothing};
  OK(gg_launch(collective, &barrier));
  OK(gg_device_synchronize(0));
  OK(gg_defer(collective, &barrier, 1));
  OK(gg_stream_synchronize(collective));
  assert_int_equal(waited, 1 << 1);
}

static gg_stream *doomed;

static gg_status destroy_doomed(__attribute__((unused)) uint64_t ticket) {
  return gg_stream_destroy(doomed);
}

TEST(a_stream_may_be_destroyed_while_its_launch_waits) {
  OK(gg_stream_create(0, 0, &doomed));
  defer(collective, memory, 1);
  gg_set_deferred_hook(destroy_doomed);
  EXPECT(GG_ERR_INVALID_HANDLE, touch(doomed, memory, 1, GG_WRITE));
}

TEST(nothing_is_deferred_without_a_hook) {
  gg_set_deferred_hook(NULL);
  EXPECT(GG_ERR_STATE, gg_defer(collective, &(gg_work){"barrier", nothing}, 1));
}

static int create_streams(__attribute__((unused)) void **state) {
  OK(gg_configure("2xt4", NULL));
  OK(gg_races_set_mode(GG_RACES_OFF));
  OK(gg_stream_create(0, 0, &collective));
  OK(gg_stream_create(0, 0, &side));
  OK(gg_stream_create(1, 0, &far));
  OK(gg_malloc(0, 64, (void **)&memory));
  return 0;
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test_setup(work_waits_only_if_it_conflicts, set_up),
      cmocka_unit_test_setup(the_host_waits_for_what_comes_before_its_stream_event_or_device,
                             set_up),
      cmocka_unit_test_setup(work_without_memory_is_waited_for_and_ended_work_is_not, set_up),
      cmocka_unit_test_setup(a_failed_wait_fails_the_call_and_can_be_repeated, set_up),
      cmocka_unit_test_setup(captured_work_waits_when_it_is_replayed, set_up),
      cmocka_unit_test_setup(freed_memory_stays_mapped_until_the_work_has_been_waited_for, set_up),
      cmocka_unit_test_setup(a_synchronisation_between_launching_and_deferring_loses_nothing,
                             set_up),
      cmocka_unit_test_setup(a_stream_may_be_destroyed_while_its_launch_waits, set_up),
      cmocka_unit_test_setup(nothing_is_deferred_without_a_hook, set_up),
  };
  return cmocka_run_group_tests(tests, create_streams, NULL);
}
