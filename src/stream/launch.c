/* The one path that all work takes. */
#include <stdio.h>
#include <string.h>

#include "memory/memory.h"
#include "stream/stream.h"
#include "timeline/timeline.h"

static gg_status sticky;
static char sticky_message[GG_MESSAGE_SIZE];

gg_status gg_check_sticky(void) {
  return sticky == GG_OK ? GG_OK : gg_fail(sticky, "%s", sticky_message);
}

gg_status gg_make_sticky(gg_status status) {
  GG_LOCKED;
  if (sticky == GG_OK) {
    sticky = status;
    snprintf(sticky_message, sizeof sticky_message, "%s", gg_last_error());
  }
  return status;
}

bool gg_clear_sticky(void) {
  GG_LOCKED;
  bool had = sticky != GG_OK;
  sticky = GG_OK;
  return had;
}

gg_status gg_work_failed(const char *message) {
  return gg_fail(GG_ERR_WORK, "%s", message ? message : "the work failed");
}

static bool uses_pinned_memory(const gg_work *work) {
  for (size_t i = 0; i < work->access_count; i++)
    if (work->accesses[i].mode & GG_ON_HOST) return true;
  return false;
}

typedef struct admission {
  gg_lane *lane;
  uint64_t tick, event;
  unsigned fate; /* in a dry run */
  const gg_site *site;
  bool captured, guarded;
} admission;

static gg_status admit(gg_stream *stream, const gg_work *work, admission *out) {
  GG_LOCKED;
  GG_TRY(gg_stream_check(stream));
  GG_TRY(gg_check_sticky());
  if (!stream->capture) GG_TRY(gg_deferred_make_way(work));
  GG_TRY(gg_stream_lane(stream, &out->lane));
  out->captured = stream->capture != NULL;
  if (gg_is_dry() && !out->captured) out->fate = gg_dry_admit(work);
  if (!out->captured && !(out->fate & GG_SKIPPED))
    GG_TRY(gg_host_check_writes(work->accesses, work->access_count));
  GG_TRY(gg_lane_advance(out->lane));
  out->tick = out->lane->tick;

  if (gg_races_mode() != GG_RACES_OFF) {
    if (!out->site) out->site = gg_site_of(GG_SITE_LATEST);
    GG_TRY(gg_race_track(out->lane, work, out->site));
    GG_TRY(gg_races_check());
    out->guarded = !out->captured && uses_pinned_memory(work);
    if (out->guarded) gg_guard_open(work);
  }
  if (gg_recording & GG_RECORD_USAGE) gg_usage_observe(work);
  if (gg_recording && !out->captured)
    out->event = gg_timeline_begin(stream, work->name, out->site, out->fate & GG_SKIPPED);
  if (!out->captured) return GG_OK;
  return gg_graph_add(stream->capture->graph, (gg_graph_node){.work = *work});
}

gg_status gg_launch_from(gg_stream *stream, const gg_work *work, const gg_site *site) {
  admission admitted = {.site = site};
  GG_TRY(admit(stream, work, &admitted));
  if (admitted.captured) return GG_OK;
  GG_ASSERT(!gg_lock_is_held());
  gg_status status = admitted.fate & GG_SKIPPED ? GG_OK : work->run(work->context);
  if (admitted.guarded || admitted.event) {
    GG_LOCKED;
    if (admitted.event) gg_timeline_finish(admitted.event);
    if (admitted.guarded) gg_guard_close(admitted.lane, admitted.tick, work, admitted.site);
  }
  /* An assertion about values that are not real says nothing about the program. */
  if (admitted.fate && status == GG_ERR_DEVICE_ASSERT) return GG_OK;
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
  return gg_launch_from(stream, work, NULL);
}
