/* PyTorch's conventions for streams: the pools, the current stream, and how copies are ordered. */
#include <stdatomic.h>

#include "random/version.h"
#include "stream/stream.h"

enum { POOL_SIZE = 32, PRIORITIES = 1 - GG_HIGHEST_PRIORITY };

typedef struct stream_pool {
  gg_stream *streams[POOL_SIZE];
  unsigned taken;
} stream_pool;

static stream_pool pools[GG_MAX_DEVICES][PRIORITIES];
static _Thread_local gg_stream *current[GG_MAX_DEVICES];
static atomic_int sync_debug_mode;

int gg_sync_debug_mode(void) { return sync_debug_mode; }

void gg_set_sync_debug_mode(int mode) { sync_debug_mode = mode; }

gg_status gg_stream_from_pool(int device, int priority, gg_stream **out_stream) {
  GG_LOCKED;
  GG_TRY(gg_device_check(device));
  priority = GG_MIN(GG_MAX(priority, GG_HIGHEST_PRIORITY), 0);
  stream_pool *pool = &pools[device][-priority];
  gg_stream **slot = &pool->streams[pool->taken % POOL_SIZE];
  if (!*slot) GG_TRY(gg_stream_create(device, 0, slot));
  (*slot)->priority = priority;
  (*slot)->is_pooled = true;
  pool->taken++;
  *out_stream = *slot;
  return GG_OK;
}

gg_status gg_stream_current(int device, gg_stream **out_stream) {
  GG_TRY(gg_stream_default(device, out_stream));
  if (current[device]) *out_stream = current[device];
  return GG_OK;
}

void gg_stream_make_current(gg_stream *stream) { current[stream->device] = stream; }

gg_status gg_transfer(int to, int from, bool non_blocking, const gg_work *work,
                      gg_stream **out_must_wait) {
  const gg_launch_options copying = {GG_COPIES};
  gg_stream *stream, *receiver;
  *out_must_wait = NULL;
  GG_TRY(gg_stream_current(from >= 0 ? from : to, &stream));
  if (to >= 0 && from >= 0) {
    if (to == from) return gg_launch_with(stream, work, copying);
    /* It runs on the source's stream, and takes its turn on the destination's too. */
    GG_TRY(gg_stream_current(to, &receiver));
    GG_TRY(gg_stream_wait_stream(stream, receiver));
    GG_TRY(gg_launch_with(stream, work, copying));
    return gg_stream_wait_stream(receiver, stream);
  }
  const bool pageable = to == GG_PAGEABLE || from == GG_PAGEABLE;
  if (pageable && gg_torch_version() >= 211 && gg_stream_is_capturing(stream))
    return gg_fail(GG_ERR_STATE,
                   "Cannot copy between CPU and CUDA tensors during CUDA graph capture unless the "
                   "CPU tensor is pinned. Please use tensor.pin_memory() or allocate the tensor "
                   "with pin_memory=True.");
  bool blocks = !non_blocking || to == GG_PAGEABLE;
  /* A copy that blocks cannot be captured. Waiting raises CUDA's error for that. */
  if (!blocks || !gg_stream_is_capturing(stream)) GG_TRY(gg_launch_with(stream, work, copying));
  if (!non_blocking)
    *out_must_wait = stream;
  else if (blocks)
    return gg_stream_synchronize(stream);
  return GG_OK;
}
