#include "race/race.h"

static GG_VECTOR(gg_lane *) lanes, busy;
static uint64_t last_tick;

uint64_t gg_current_tick(void) { return last_tick; }

gg_lane *const *gg_busy_lanes(size_t *out_count) {
  *out_count = busy.count;
  return busy.items;
}

static gg_lane *unused_lane(void) {
  for (size_t i = 0; i < lanes.count; i++)
    if (!lanes.items[i]->in_use && lanes.items[i]->done == lanes.items[i]->tick)
      return lanes.items[i];
  if (!GG_RESERVE(lanes, lanes.count + 1) || !GG_RESERVE(busy, lanes.count + 1)) return NULL;
  gg_lane *lane = gg_host_calloc(1, sizeof *lane);
  if (!lane) return NULL;
  lane->id = lanes.count;
  return lanes.items[lanes.count++] = lane;
}

gg_lane *gg_lane_open(int device, uintptr_t handle, uint64_t capture) {
  gg_lane *lane = unused_lane();
  if (!lane) return NULL;
  for (size_t i = 0; i < lane->clock.count; i++) lane->clock.items[i] = 0;
  lane->in_use = true;
  lane->device = device;
  lane->handle = handle;
  lane->capture = capture;
  return lane;
}

/* Takes finished lanes off the busy list. */
static void retire(void) {
  size_t kept = 0;
  for (size_t i = 0; i < busy.count; i++) {
    gg_lane *lane = busy.items[i];
    if (lane->done < lane->tick)
      busy.items[kept++] = lane;
    else
      gg_shadow_clear(&lane->shadow);
  }
  busy.count = kept;
  gg_guard_retire();
}

void gg_lane_close(gg_lane *lane) {
  if (!lane) return;
  lane->in_use = false;
  if (!lane->capture) return;
  lane->done = lane->tick;
  retire();
}

static gg_status extend(gg_clock *clock, size_t count) {
  if (!GG_RESERVE(*clock, count)) return gg_fail_host("a stream's clock");
  while (clock->count < count) clock->items[clock->count++] = 0;
  return GG_OK;
}

gg_status gg_lane_advance(gg_lane *lane) {
  GG_TRY(extend(&lane->clock, lane->id + 1));
  if (lane->done == lane->tick) busy.items[busy.count++] = lane;
  lane->clock.items[lane->id] = lane->tick = ++last_tick;
  return GG_OK;
}

gg_status gg_clock_join(gg_clock *into, const gg_clock *from) {
  GG_TRY(extend(into, from->count));
  for (size_t i = 0; i < from->count; i++) into->items[i] = GG_MAX(into->items[i], from->items[i]);
  return GG_OK;
}

void gg_clock_complete(const gg_clock *clock) {
  for (size_t i = 0; i < busy.count; i++) {
    gg_lane *lane = busy.items[i];
    uint64_t reached = gg_clock_at(clock, lane);
    lane->done = GG_MAX(lane->done, reached);
  }
  retire();
}
