/* NVTX's marks and ranges. Without a timeline they are only counted, as on a card. */
#include <stdio.h>

#include "timeline/timeline.h"

enum { DEEPEST = 256, ANY_THREAD = -1 };

static gg_range *ring;
static uint64_t last_id;
static _Thread_local uint64_t pushed[DEEPEST];
static _Thread_local int depth;

gg_status gg_ranges_start(void) {
  if (!ring) ring = gg_host_calloc(GG_MAX_RANGES, sizeof *ring);
  return ring ? GG_OK : gg_fail_host("the timeline");
}

static int own_thread(void) {
  static int count;
  static _Thread_local int number;
  if (!number) number = ++count;
  return number;
}

static uint64_t open_range(const char *name, bool in_thread, bool is_mark) {
  GG_LOCKED;
  uint64_t id = ++last_id;
  if (!ring) return id;
  gg_range *range = &ring[id % GG_MAX_RANGES];
  *range = (gg_range){id, gg_timeline_now(), 0, in_thread ? own_thread() : ANY_THREAD, is_mark};
  snprintf(range->name, sizeof range->name, "%s", name ? name : "");
  return id;
}

void gg_range_mark(const char *name) { open_range(name, true, true); }

uint64_t gg_range_start(const char *name) { return open_range(name, false, false); }

void gg_range_end(uint64_t id) {
  GG_LOCKED;
  gg_range *range = ring ? &ring[id % GG_MAX_RANGES] : NULL;
  if (range && range->id == id && !range->end) range->end = gg_timeline_now();
}

int gg_range_push(const char *name) {
  if (depth < DEEPEST) pushed[depth] = open_range(name, true, false);
  return depth++;
}

int gg_range_pop(void) {
  if (!depth) return -1;
  if (--depth < DEEPEST) gg_range_end(pushed[depth]);
  return depth;
}

gg_status gg_ranges_take(gg_timeline *timeline) {
  size_t kept = ring ? GG_MIN(last_id, GG_MAX_RANGES) : 0;
  timeline->ranges = gg_host_calloc(kept + 1, sizeof *ring);
  if (!timeline->ranges) return gg_fail_host("the timeline");
  for (size_t i = 0; i < kept; i++) {
    const gg_range *range = &ring[(last_id - kept + 1 + i) % GG_MAX_RANGES];
    if (range->id) timeline->ranges[timeline->range_count++] = *range;
  }
  timeline->ranges_dropped = last_id - timeline->range_count;
  return GG_OK;
}
