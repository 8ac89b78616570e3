/* The one path that all work takes. */
#include <string.h>

#include "memory/memory.h"
#include "stream/stream.h"
#include "timeline/profile.h"

gg_status gg_work_failed(const char *message) {
  return gg_fail(GG_ERR_WORK, "%s", message ? message : "the work failed");
}

static bool uses_pinned_memory(const gg_work *work) {
  for (size_t i = 0; i < work->access_count; i++)
    if (work->accesses[i].mode & GG_ON_HOST) return true;
  return false;
}

typedef struct launch {
  gg_launch_options options;
  const char *name;
  gg_lane *lane;
  uint64_t tick, event;
  uint64_t profiled_at;
  gg_track track;
  unsigned fate; /* in a dry run */
  bool captured, guarded;
} launch;

static _Thread_local const launch *running;

void gg_launch_opens(const gg_access *pinned) {
  GG_ASSERT_LOCKED();
  gg_guard_open(&(gg_work){.accesses = pinned, .access_count = 1});
}

bool gg_launch_is_skipped(const gg_access *accesses, size_t count) {
  GG_LOCKED;
  if (!(gg_dry_launch(&(gg_work){.accesses = accesses, .access_count = count}) & GG_SKIPPED))
    return false;
  if (running->event) gg_timeline_note_skip(running->event);
  return true;
}

gg_status gg_launch_reveals(const gg_access *accesses, size_t count) {
  GG_LOCKED;
  gg_work work = {running->name, .accesses = accesses, .access_count = count};
  bool is_checked = gg_races_mode() != GG_RACES_OFF;
  if (!is_checked) work.access_count = 0;
  gg_status status = is_checked ? gg_race_track(running->lane, &work, running->options) : GG_OK;
  gg_guard_close(running->lane, running->tick, &work, running->options.site);
  return status;
}

static void hold_pinned_memory(const gg_stream *stream, const gg_work *work) {
  for (size_t i = 0; i < work->access_count; i++) {
    gg_region *region = gg_region_find(work->accesses[i].address);
    if (region) region->busy_until = GG_MAX(region->busy_until, stream->busy_until);
  }
}

static gg_status check_races(const gg_work *work, launch *l) {
  if (!l->options.site) l->options.site = gg_site_of(GG_SITE_LATEST);
  GG_TRY(gg_race_track(l->lane, work, l->options));
  GG_TRY(gg_races_check());
  l->guarded = !l->captured && uses_pinned_memory(work);
  if (l->guarded) gg_guard_open(work);
  return GG_OK;
}

/* All that comes before the work runs. */
static gg_status begin(gg_stream *stream, const gg_work *work, launch *l) {
  GG_LOCKED;
  GG_TRY(gg_stream_check(stream));
  GG_TRY(gg_check_sticky());
  if (!stream->capture) GG_TRY(gg_deferred_make_way(work));
  GG_TRY(gg_stream_lane(stream, &l->lane));
  l->captured = stream->capture != NULL;
  if (gg_timed) GG_TRY(gg_clock_prepare(stream->device, &stream->times));
  if (gg_is_dry() && !l->captured) l->fate = gg_dry_launch(work);
  if (!l->captured && !(l->fate & GG_SKIPPED))
    GG_TRY(gg_host_check_writes(work->accesses, work->access_count));
  GG_TRY(gg_lane_advance(l->lane));
  l->tick = l->lane->tick;
  if (gg_races_mode() != GG_RACES_OFF && !(l->captured && stream->capture->is_checked_later))
    GG_TRY(check_races(work, l));
  if (gg_recording & GG_RECORD_USAGE) gg_usage_observe(work, l->options.kind);
  if (stream->capture) {
    GG_TRY(gg_graph_add(stream, (gg_graph_node){*work, l->options.kind}));
    return gg_timed ? gg_charge_begin(stream, work, l->options, 0) : GG_OK;
  }
  if (stream->busy_until && uses_pinned_memory(work)) hold_pinned_memory(stream, work);
  if ((l->profiled_at = gg_profile_begin())) l->track = gg_track_of(stream);
  if (gg_recording)
    l->event = gg_timeline_begin(gg_track_of(stream), work->name, l->options, l->fate & GG_SKIPPED);
  return gg_timed ? gg_charge_begin(stream, work, l->options, l->event) : GG_OK;
}

static void finish(const gg_work *work, const launch *l) {
  GG_LOCKED;
  if (l->event) gg_timeline_finish(l->event);
  gg_profile_launch(l->track, work, l->options.kind, l->profiled_at);
  if (l->guarded) gg_guard_close(l->lane, l->tick, work, l->options.site);
}

gg_status gg_launch_with(gg_stream *stream, const gg_work *work, gg_launch_options options) {
  launch l = {options, work->name};
  GG_TRY(begin(stream, work, &l));
  if (l.captured) return GG_OK;
  GG_ASSERT(!gg_lock_is_held());
  running = &l;
  gg_status status = l.fate & GG_SKIPPED ? GG_OK : work->run(work->context);
  running = NULL;
  if (l.guarded || l.event || l.profiled_at) finish(work, &l);
  /* An assertion about values that are not real says nothing about the program. */
  if (l.fate && status == GG_ERR_DEVICE_ASSERT) return GG_OK;
  bool sticks = status == GG_ERR_DEVICE_ASSERT || status == GG_ERR_ILLEGAL_ADDRESS;
  if (!sticks) return status;
  const char *why = gg_last_error();
  return gg_make_sticky(gg_fail(status, "in %s, %.*s", work->name, (int)strcspn(why, "\n"), why));
}

/* Numbers so small that nothing can overflow, as most launches have. */
static bool is_small(const gg_access *access) {
  uint64_t bits = access->item_size | (uint64_t)access->rank | (uintptr_t)access->address >> 48;
  uint64_t axis_bits = 0;
  for (int i = 0; i < access->rank; i++) axis_bits |= access->sizes[i] | access->strides[i];
  return bits < 1 << 8 && axis_bits < 1 << 22;
}

/* Its bytes can be counted, and have addresses. Nothing here follows the address itself. */
static bool is_well_formed(const gg_access *access) {
  if (access->rank < 0 || (access->rank && !(access->sizes && access->strides))) return false;
  if (is_small(access)) return true;
  int64_t items = 1, bytes;
  bool is_empty = false, overflows = false;
  for (int i = 0; i < access->rank; i++) {
    int64_t size = access->sizes[i], stride = access->strides[i], reach;
    if ((size | stride) < 0) return false;
    is_empty |= !size;
    overflows |= __builtin_mul_overflow(size - 1, stride, &reach);
    overflows |= __builtin_add_overflow(items, reach, &items);
  }
  overflows |= __builtin_mul_overflow(items, access->item_size, &bytes);
  return is_empty || (!overflows && (uint64_t)bytes <= ~(uintptr_t)access->address);
}

gg_status gg_launch(gg_stream *stream, const gg_work *work) {
  GG_REQUIRE(work);
  GG_REQUIRE(work->run);
  GG_REQUIRE(work->name);
  if (work->access_count) GG_REQUIRE(work->accesses);
  if (work->context_size) GG_REQUIRE(work->context);
  for (size_t i = 0; i < work->access_count; i++)
    if (!is_well_formed(&work->accesses[i]))
      return gg_fail(
          GG_ERR_INVALID_ARGUMENT,
          "access %zu of %s has a negative or missing rank, size or stride, or runs past "
          "the last address",
          i, work->name);
  return gg_launch_with(stream, work, (gg_launch_options){0});
}

gg_status gg_defer(gg_stream *stream, const gg_work *work, uint64_t ticket) {
  GG_LOCKED;
  gg_lane *lane;
  GG_TRY(gg_stream_check(stream));
  GG_TRY(gg_stream_lane(stream, &lane));
  return gg_deferred_add(lane, work, ticket);
}
