#include "stream/stream.h"

#include "base/os.h"
#include "timeline/timeline.h"

static gg_stream defaults[GG_MAX_DEVICES];
static gg_tree created;
static GG_VECTOR(gg_stream *) on_device[GG_MAX_DEVICES]; /* created ones, destroyed or not */
static size_t blocking_count[GG_MAX_DEVICES];

__attribute__((constructor)) static void name_defaults(void) {
  for (int i = 0; i < GG_MAX_DEVICES; i++)
    defaults[i] = (gg_stream){.device = i, .is_default = true};
}

uintptr_t gg_stream_handle(const gg_stream *stream) {
  return stream->is_default ? 0 : (uintptr_t)stream;
}

int gg_stream_device(const gg_stream *stream) { return stream->device; }

int gg_stream_priority(const gg_stream *stream) { return stream->priority; }

static bool is_created(uintptr_t address) {
  GG_LOCKED;
  const gg_stream *found = gg_tree_at_least(&created, (gg_key){{address}});
  return (uintptr_t)found == address && found && !found->destroyed;
}

gg_status gg_stream_check(const gg_stream *stream) {
  uintptr_t offset = (uintptr_t)stream - (uintptr_t)defaults;
  bool is_default = offset < sizeof defaults && offset % sizeof *defaults == 0;
  if (!stream || (!is_default && !is_created((uintptr_t)stream)))
    return gg_fail(GG_ERR_INVALID_HANDLE, "%p is not a live stream", (const void *)stream);
  return gg_device_check(stream->device);
}

gg_status gg_stream_default(int device, gg_stream **out_stream) {
  GG_REQUIRE(out_stream);
  GG_TRY(gg_device_check(device));
  *out_stream = &defaults[device];
  return GG_OK;
}

gg_status gg_stream_from_handle(int device, uintptr_t handle, gg_stream **out_stream) {
  /* 1 is CUDA's explicit name for the default stream. */
  if (handle <= 1) return gg_stream_default(device, out_stream);
  GG_TRY(gg_stream_check((gg_stream *)handle));
  *out_stream = (gg_stream *)handle;
  return GG_OK;
}

/* A destroyed stream whose work is over, or else a new one. */
static gg_stream *unused_stream(int device) {
  for (size_t i = 0; i < on_device[device].count; i++) {
    gg_stream *stream = on_device[device].items[i];
    if (!stream->destroyed || (stream->lane && stream->lane->done < stream->lane->tick)) continue;
    gg_lane_close(stream->lane);
    *stream = (gg_stream){.node = stream->node};
    return stream;
  }
  gg_stream *stream = gg_host_calloc(1, sizeof *stream);
  if (!stream || !GG_PUSH(on_device[device], stream)) {
    gg_host_free(stream);
    return NULL;
  }
  gg_tree_insert(&created, &stream->node, (gg_key){{(uintptr_t)stream}});
  return stream;
}

gg_status gg_stream_create(int device, unsigned flags, gg_stream **out_stream) {
  GG_REQUIRE(out_stream);
  *out_stream = NULL;
  if (flags & ~(unsigned)GG_STREAM_BLOCKING)
    return gg_fail(GG_ERR_INVALID_ARGUMENT, "unknown stream flags %#x", flags);
  GG_LOCKED;
  GG_TRY(gg_device_activate(device));
  gg_stream *stream = unused_stream(device);
  if (!stream) return gg_fail_host("a stream");
  stream->device = device;
  stream->is_blocking = flags & GG_STREAM_BLOCKING;
  blocking_count[device] += stream->is_blocking;
  *out_stream = stream;
  return GG_OK;
}

gg_status gg_stream_destroy(gg_stream *stream) {
  GG_LOCKED;
  GG_TRY(gg_stream_check(stream));
  if (stream->is_default || stream->is_pooled || stream->capture)
    return gg_fail(GG_ERR_STATE, "a default, pooled or capturing stream cannot be destroyed");
  stream->destroyed = true;
  blocking_count[stream->device] -= stream->is_blocking;
  /* The default stream's later work still comes after it. */
  gg_lane *lane;
  if (!stream->is_blocking || !stream->lane) return GG_OK;
  GG_TRY(gg_stream_lane(&defaults[stream->device], &lane));
  return gg_clock_join(&lane->clock, &stream->lane->clock);
}

static gg_status follow(gg_stream *stream, const gg_stream *other) {
  stream->busy_until = GG_MAX(stream->busy_until, other->busy_until);
  return other->lane ? gg_clock_join(&stream->lane->clock, &other->lane->clock) : GG_OK;
}

static gg_status follow_blocking_streams(gg_stream *legacy) {
  for (size_t i = 0; i < on_device[legacy->device].count; i++) {
    gg_stream *other = on_device[legacy->device].items[i];
    if (!other->is_blocking || other->destroyed) continue;
    if (other->capture)
      return gg_capture_spoil(other->capture, GG_ERR_CAPTURE_IMPLICIT,
                              "the default stream was used while a blocking stream was capturing");
    GG_TRY(follow(legacy, other));
  }
  return GG_OK;
}

gg_status gg_stream_lane(gg_stream *stream, gg_lane **out_lane) {
  if (stream->capture) {
    *out_lane = stream->capture_lane;
    return gg_capture_check(stream->capture);
  }
  if (!stream->lane) stream->lane = gg_lane_open(stream->device, gg_stream_handle(stream), 0);
  if (!stream->lane) return gg_fail_host("a stream's lane");
  *out_lane = stream->lane;
  if (!blocking_count[stream->device]) return GG_OK;
  if (stream->is_default) return follow_blocking_streams(stream);
  return stream->is_blocking ? follow(stream, &defaults[stream->device]) : GG_OK;
}

gg_status gg_host_wait(const gg_clock *clock, uint64_t deadline) {
  if (clock) GG_TRY(gg_deferred_wait(clock));
  if (clock) gg_clock_complete(clock);
  if (deadline) {
    int depth = gg_lock_suspend();
    gg_os_sleep_until(deadline);
    gg_lock_resume(depth);
  }
  GG_TRY(gg_check_sticky());
  return gg_races_check();
}

static gg_status prepare_to_wait(gg_stream *stream, const char *what, gg_lane **out_lane) {
  GG_TRY(gg_stream_check(stream));
  if (stream->capture) return gg_capture_spoil(stream->capture, GG_ERR_CAPTURE_UNSUPPORTED, what);
  GG_TRY(gg_capture_permit(GG_NO_DEVICE, what));
  return gg_stream_lane(stream, out_lane);
}

gg_status gg_stream_synchronize(gg_stream *stream) {
  GG_LOCKED;
  gg_lane *lane;
  GG_TRY(prepare_to_wait(stream, "the host waited for a stream during a capture", &lane));
  gg_timeline_wait(stream, NULL);
  return gg_host_wait(&lane->clock, stream->busy_until);
}

gg_status gg_stream_query(gg_stream *stream, bool *out_idle) {
  GG_REQUIRE(out_idle);
  GG_LOCKED;
  gg_lane *lane;
  GG_TRY(prepare_to_wait(stream, "a stream was queried during a capture", &lane));
  *out_idle = stream->busy_until <= gg_os_now() && !gg_deferred_precedes(&lane->clock);
  return *out_idle ? gg_host_wait(&lane->clock, 0) : GG_OK;
}

/* Index -1 is the default stream. */
static gg_stream *stream_at(int device, ptrdiff_t index) {
  return index < 0 ? &defaults[device] : on_device[device].items[index];
}

void gg_device_drain(int device) {
  for (ptrdiff_t i = -1; i < (ptrdiff_t)on_device[device].count; i++)
    if (stream_at(device, i)->lane) gg_clock_complete(&stream_at(device, i)->lane->clock);
}

gg_status gg_device_synchronize(int device) {
  GG_LOCKED;
  GG_TRY(gg_device_activate(device));
  GG_TRY(gg_capture_permit(device, "the host waited for the device during a capture"));
  gg_timeline_wait(&defaults[device], NULL);
  GG_TRY(gg_deferred_drain(device));
  uint64_t deadline = 0;
  for (ptrdiff_t i = -1; i < (ptrdiff_t)on_device[device].count; i++)
    deadline = GG_MAX(deadline, stream_at(device, i)->busy_until);
  gg_device_drain(device);
  return gg_host_wait(NULL, deadline);
}

static gg_status replay_delay(gg_stream *stream, void *nanoseconds) {
  return gg_stream_delay(stream, *(uint64_t *)nanoseconds);
}

gg_status gg_stream_delay(gg_stream *stream, uint64_t nanoseconds) {
  GG_LOCKED;
  gg_lane *lane;
  GG_TRY(gg_stream_check(stream));
  GG_TRY(gg_stream_lane(stream, &lane));
  if (stream->capture) {
    gg_work work = {.context = &nanoseconds, .context_size = sizeof nanoseconds};
    GG_TRY(gg_lane_advance(lane));
    return gg_graph_add(stream->capture->graph,
                        (gg_graph_node){.work = work, .control = replay_delay});
  }
  uint64_t now = gg_os_now(), start = GG_MAX(now, stream->busy_until);
  stream->busy_until = start + GG_MIN(nanoseconds, UINT64_MAX - start);
  return GG_OK;
}
