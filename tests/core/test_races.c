/* The detector against brute force: sets of bytes, and reachability in an explicit graph. */
#include "stream/stream.h"
#include "support.h"

enum { BYTES = 192, STREAMS = 4, EVENTS = 3, STEPS = 60, PROGRAMS = 3000, MOST_RANK = 3 };

static char memory[BYTES];

typedef struct view {
  int64_t sizes[MOST_RANK], strides[MOST_RANK];
  gg_access access;
  bool touched[BYTES];
} view;

static void mark(view *v, int dim, size_t offset) {
  if (dim == v->access.rank || dim == MOST_RANK) {
    memset(v->touched + offset, true, v->access.item_size);
    return;
  }
  for (int64_t i = 0; i < v->sizes[dim]; i++)
    mark(v, dim + 1, offset + (size_t)(i * v->strides[dim]) * v->access.item_size);
}

static void draw_view(uint64_t *seed, view *v) {
  *v = (view){.access = {.item_size = 1 + draw(seed, 2),
                         .mode = draw(seed, 2) ? GG_WRITE : GG_READ,
                         .rank = (int)draw(seed, MOST_RANK + 1),
                         .sizes = v->sizes,
                         .strides = v->strides}};
  for (int dim = 0; dim < v->access.rank; dim++) {
    v->sizes[dim] = draw(seed, 20) ? 1 + (int64_t)draw(seed, 3) : 0;
    v->strides[dim] = (int64_t)draw(seed, 13);
  }
  size_t offset = draw(seed, 40);
  v->access.address = memory + offset;
  mark(v, 0, offset);
}

static bool share_a_byte(const view *a, const view *b) {
  for (int i = 0; i < BYTES; i++)
    if (a->touched[i] && b->touched[i]) return true;
  return false;
}

TEST(footprints_meet_exactly_when_they_share_a_byte) {
  uint64_t seed = 1;
  for (int round = 0; round < 200000; round++) {
    view a, b;
    gg_footprint first, second;
    draw_view(&seed, &a);
    draw_view(&seed, &b);
    bool meet = gg_footprint_of(&a.access, &first) && gg_footprint_of(&b.access, &second) &&
                gg_footprints_meet(&first, &second);
    if (meet != share_a_byte(&a, &b)) fail_msg("round %d", round);
  }
}

/* Step i is bit i. Each stream, event and the host has the set of steps that come before it. */
typedef struct model {
  uint64_t streams[STREAMS], events[EVENTS], destroyed[2], host;
  view views[STEPS];
} model;

static bool launch_races(model *m, int step, size_t stream) {
  uint64_t ordered = m->streams[stream] | m->host;
  const view *now = &m->views[step];
  m->streams[stream] = ordered | (uint64_t)1 << step;
  for (int i = 0; i < step; i++)
    if (!(ordered >> i & 1) && (m->views[i].access.mode | now->access.mode) & GG_WRITE &&
        share_a_byte(&m->views[i], now))
      return true;
  return false;
}

static int run_program(uint64_t seed, gg_stream **streams) {
  static model m;
  memset(&m, 0, sizeof m);
  gg_event *events[EVENTS];
  for (int i = 0; i < EVENTS; i++) OK(gg_event_create(&events[i]));
  int races = 0;
  for (int step = 0; step < STEPS; step++) {
    size_t kind = draw(&seed, 21), s = draw(&seed, STREAMS), e = draw(&seed, EVENTS);
    if (kind < 7) {
      draw_view(&seed, &m.views[step]);
      bool expected = launch_races(&m, step, s);
      races += expected;
      gg_work work = {"step", nothing, NULL, &m.views[step].access, 1};
      EXPECT(expected ? GG_ERR_RACE : GG_OK, gg_launch(streams[s], &work));
    } else if (kind < 11) {
      OK(gg_event_record(events[e], streams[s]));
      m.events[e] = m.streams[s];
    } else if (kind < 17) {
      OK(gg_stream_wait_event(streams[s], events[e]));
      m.streams[s] |= m.events[e];
    } else if (kind == 17) {
      OK(gg_stream_synchronize(streams[s]));
      m.host |= m.streams[s];
    } else if (kind == 18) {
      OK(gg_event_synchronize(events[e]));
      m.host |= m.events[e];
    } else if (kind == 19) {
      OK(gg_device_synchronize((int)s % 2));
      for (size_t i = s % 2; i < STREAMS; i += 2) m.host |= m.streams[i] | m.destroyed[s % 2];
    } else if (s >= 2) {
      OK(gg_stream_destroy(streams[s]));
      OK(gg_stream_create((int)s % 2, 0, &streams[s]));
      m.destroyed[s % 2] |= m.streams[s];
      m.streams[s] = 0;
    }
  }
  for (int i = 0; i < EVENTS; i++) gg_event_destroy(events[i]);
  for (int device = 0; device < 2; device++) OK(gg_device_synchronize(device));
  return races;
}

TEST(random_programs_race_exactly_where_brute_force_says) {
  gg_stream *streams[STREAMS];
  for (int i = 0; i < STREAMS; i++)
    OK(i < 2 ? gg_stream_default(i, &streams[i]) : gg_stream_create(i % 2, 0, &streams[i]));
  int races = 0;
  for (uint64_t seed = 0; seed < PROGRAMS; seed++) races += run_program(seed, streams);
  assert_in_range(races, PROGRAMS, PROGRAMS * STEPS / 5);
}

TEST(memory_stays_bounded_without_any_synchronisation) {
  gg_stream *busy, *late;
  OK(gg_stream_create(0, 0, &busy));
  OK(gg_stream_create(0, 0, &late));
  gg_access access = {.item_size = 8, .mode = GG_WRITE};
  gg_work work = {"step", nothing, NULL, &access, 1};
  for (uintptr_t i = 1; i <= 400000; i++) {
    access.address = (const void *)(8 * i);
    OK(gg_launch(busy, &work));
  }
  assert_in_range(busy->lane->shadow.indexed + busy->lane->shadow.log.capacity, 1, 80000);
  EXPECT(GG_ERR_RACE, gg_launch(late, &work));
}

int main(void) {
  if (gg_configure("2xt4", NULL) != GG_OK || gg_races_set_mode(GG_RACES_ERROR) != GG_OK) return 1;
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(footprints_meet_exactly_when_they_share_a_byte),
      cmocka_unit_test(random_programs_race_exactly_where_brute_force_says),
      cmocka_unit_test(memory_stays_bounded_without_any_synchronisation),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
