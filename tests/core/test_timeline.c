/* Events, ranges and dry runs. test_usage.c has what memory holds. */
#include "ghostgpu_measuring.h"
#include "support.h"

static gg_stream *stream, *side;
static gg_site sites[2 * GG_MAX_DOUBTS];
static const gg_site *line = sites;

static const gg_site *current_line(__attribute__((unused)) gg_site_kind kind) { return line; }

static void start(void) {
  for (size_t i = 0; i < GG_COUNTOF(sites); i++) sites[i] = (gg_site){"a.py", "main", (int)i};
  OK(gg_configure("2xt4", NULL));
  OK(gg_races_set_mode(GG_RACES_ERROR));
  OK(gg_stream_default(0, &stream));
  OK(gg_stream_create(1, 0, &side));
  gg_set_site_hook(current_line);
}

ISOLATED_TEST(launches_and_waits_are_recorded_in_order) {
  void *block;
  gg_graph *graph;
  gg_timeline taken;
  start();
  OK(touch(stream, NULL, 0, GG_READ));
  OK(gg_timeline_start(GG_RECORD_EVENTS));
  OK(gg_cache_alloc(stream, 1000, &block));
  OK(touch(stream, block, 1, GG_WRITE));
  OK(gg_stream_wait_stream(side, stream));
  OK(gg_capture_begin(side, GG_CAPTURE_GLOBAL));
  OK(gg_launch(side, &(gg_work){"replayed", nothing}));
  OK(gg_capture_end(side, &graph));
  line++;
  OK(gg_graph_launch(graph, side));
  OK(gg_stream_synchronize(side));
  OK(gg_timeline_take(&taken));

  const gg_timeline_event *events = taken.events;
  assert_int_equal(taken.event_count, 4);
  assert_string_equal(events[0].name, "touch");
  assert_true(events[0].site == &sites[0] && events[0].device == 0 && events[0].stream == 0);
  assert_true(events[0].allocated == 1024 && events[0].reserved == 2 * GG_MIB);
  assert_true(!events[1].name && events[1].device == 0 && events[1].waiting_device == 1);
  assert_int_equal(events[1].waiting_stream, gg_stream_handle(side));
  assert_string_equal(events[2].name, "replayed");
  assert_true(events[2].site == &sites[1] && events[2].stream == gg_stream_handle(side));
  assert_true(!events[3].name && events[3].device == 1 && events[3].waiting_device < 0);
  for (int i = 0; i < 4; i++)
    assert_in_range(events[i].end, events[i].begin, i < 3 ? events[i + 1].begin : taken.now);
  gg_timeline_free(&taken);
}

ISOLATED_TEST(past_its_limits_the_timeline_keeps_the_latest_events_and_the_first_races) {
  gg_timeline taken;
  char byte = 0;
  start();
  OK(gg_timeline_start(GG_RECORD_EVENTS));
  OK(touch(stream, &byte, 1, GG_WRITE));
  for (int i = 0; i < GG_MAX_RACES + 5; i++) {
    line = &sites[i];
    EXPECT(GG_ERR_RACE, touch(side, &byte, 1, GG_READ));
  }
  for (int i = 0; i < GG_MAX_EVENTS + 2; i++) {
    line = &sites[i % 100];
    OK(gg_launch(stream, &(gg_work){"step", nothing}));
  }
  OK(gg_timeline_take(&taken));
  assert_int_equal(taken.event_count, GG_MAX_EVENTS);
  assert_int_equal(taken.events_dropped, 3);
  for (size_t i = 0; i < taken.event_count; i++)
    assert_ptr_equal(taken.events[i].site, &sites[(i + 2) % 100]);
  assert_non_null(strstr(taken.races[GG_MAX_RACES - 1], "a.py:99 "));
  gg_timeline_free(&taken);
}

ISOLATED_TEST(ranges_nest_and_the_latest_are_kept) {
  char long_name[1000] = "";
  gg_timeline taken;
  memset(long_name, 'x', sizeof long_name - 1);
  assert_int_equal(gg_range_pop(), -1);
  assert_int_equal(gg_range_push("before the timeline"), 0);
  OK(gg_timeline_start(GG_RECORD_EVENTS));
  assert_int_equal(gg_range_push("inner"), 1);
  uint64_t open = gg_range_start(long_name);
  gg_range_mark(NULL);
  assert_int_equal(gg_range_pop(), 1);
  assert_int_equal(gg_range_pop(), 0);
  OK(gg_timeline_take(&taken));
  const gg_range *ranges = taken.ranges;
  assert_true(taken.range_count == 3 && taken.ranges_dropped == 1);
  assert_string_equal(ranges[0].name, "inner");
  assert_true(ranges[0].thread > 0 && ranges[0].end >= ranges[2].begin);
  assert_true(ranges[1].id == open && ranges[1].thread < 0 && !ranges[1].end);
  assert_int_equal(strlen(ranges[1].name), sizeof ranges[1].name - 1);
  assert_true(ranges[2].is_mark && ranges[2].thread == ranges[0].thread);
  gg_timeline_free(&taken);

  /* Ending a range that has been dropped leaves the one in its place open. */
  for (int i = 0; i < GG_MAX_RANGES; i++) gg_range_start("later");
  gg_range_end(open);
  OK(gg_timeline_take(&taken));
  assert_true(taken.range_count == GG_MAX_RANGES && taken.ranges_dropped == 4);
  for (size_t i = 0; i < taken.range_count; i++)
    assert_true(taken.ranges[i].id == i + 5 && !taken.ranges[i].end);
  gg_timeline_free(&taken);
  for (int depth = 0; depth < 1000; depth++) assert_int_equal(gg_range_push("deep"), depth);
  for (int depth = 1000; depth--;) assert_int_equal(gg_range_pop(), depth);
}

static gg_status set_flag(void *flag) {
  *(bool *)flag = true;
  return GG_OK;
}

static gg_status fail_assertion(__attribute__((unused)) void *context) {
  return gg_fail(GG_ERR_DEVICE_ASSERT, "an index is out of range");
}

static bool runs(void *to, const void *from, size_t size, unsigned read_mode) {
  bool ran = false;
  gg_access accesses[] = {{to, 4, GG_WRITE}, {from, size, GG_READ | read_mode}};
  OK(gg_launch(stream, &(gg_work){"step", set_flag, &ran, accesses, 2}));
  return ran;
}

static unsigned fate_of(const void *block) {
  return gg_dry_judge(&(gg_access){block, 4, GG_READ}, 1);
}

ISOLATED_TEST(a_dry_run_skips_large_work_and_follows_what_is_unreal) {
  enum { REAL, REDUCED, GATHERED, DERIVED, SMALL };
  char *large, *small[SMALL];
  start();
  assert_false(gg_dry_skips_on_host(GG_GIB, true));
  gg_dry_start();
  const size_t size = gg_dry_limit() + 1;
  OK(gg_cache_alloc(stream, size, (void **)&large));
  for (int i = 0; i < SMALL; i++) OK(gg_cache_alloc(stream, 4, (void **)&small[i]));
  *small[REAL] = *small[REDUCED] = 1;
  assert_true(runs(small[REAL], small[REAL], 4, 0));
  assert_false(runs(large, small[REAL], 4, 0));
  assert_false(runs(small[REDUCED], large, size, 0));
  assert_true(runs(small[GATHERED], large, size, GG_INDEXED));
  assert_true(runs(small[DERIVED], small[REDUCED], 4, 0));
  assert_int_equal(gg_dry_skip_count(), 2);
  assert_true(*small[REAL] == 1 && *small[REDUCED] == 0);
  for (int i = 0; i < SMALL; i++) assert_int_equal(fate_of(small[i]), i == REAL ? 0 : GG_UNREAL);

  gg_access read = {small[DERIVED], 4, GG_READ};
  OK(gg_launch(stream, &(gg_work){"index", fail_assertion, NULL, &read, 1}));
  OK(gg_cache_free(small[DERIVED]));
  OK(gg_cache_alloc(stream, 4, (void **)&small[DERIVED]));
  assert_ptr_equal(small[DERIVED], read.address);
  EXPECT(GG_ERR_DEVICE_ASSERT,
         gg_launch(stream, &(gg_work){"index", fail_assertion, NULL, &read, 1}));
}

ISOLATED_TEST(the_host_computes_data_until_there_is_too_much) {
  gg_dry_start();
  assert_false(gg_dry_skips_on_host(gg_dry_limit(), true));
  assert_true(gg_dry_skips_on_host(gg_dry_limit() + 1, true));
  assert_false(gg_dry_skips_on_host(200 * GG_MIB, false));
  assert_true(gg_dry_skips_on_host(200 * GG_MIB, false));
  assert_int_equal(gg_dry_skip_count(), 2);
}

ISOLATED_TEST(doubts_are_noted_once_for_each_line_up_to_a_limit) {
  gg_doubt doubt;
  start();
  for (size_t i = 0; i < 2 * GG_COUNTOF(sites); i++) {
    line = &sites[i / 2];
    gg_dry_doubt(GG_DOUBT_REAL, "item");
  }
  gg_dry_doubt(GG_DOUBT_SHAPE, "nonzero");
  for (size_t i = 0; i < GG_MAX_DOUBTS; i++)
    assert_true(gg_dry_doubt_at(i, &doubt) && doubt.site == &sites[i]);
  assert_true(gg_dry_doubt_at(GG_MAX_DOUBTS, &doubt) && doubt.kind == GG_DOUBT_SHAPE);
  assert_false(gg_dry_doubt_at(GG_MAX_DOUBTS + 1, &doubt));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(launches_and_waits_are_recorded_in_order),
      cmocka_unit_test(past_its_limits_the_timeline_keeps_the_latest_events_and_the_first_races),
      cmocka_unit_test(ranges_nest_and_the_latest_are_kept),
      cmocka_unit_test(a_dry_run_skips_large_work_and_follows_what_is_unreal),
      cmocka_unit_test(the_host_computes_data_until_there_is_too_much),
      cmocka_unit_test(doubts_are_noted_once_for_each_line_up_to_a_limit),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
