/* On a card backward runs on a thread of its own. Waking that costs a small step more than its
 * arithmetic, and its second team of OpenMP threads slows a large one. So where nothing could tell,
 * the caller's thread takes its part, on the first device. */
#include "ghostgpu_operators.h"
#include "ghostgpu_ptx.h"
#include "stream/stream.h"
#include "timeline/clock.h"
#include "torch/allocator/cache.h"

/* Each of these goes by the thread, or shows it. */
static bool threads_differ(void) {
  gg_cache *cache;
  gg_stream *stream;
  return gg_recording || gg_timed || gg_history_is_enabled() ||
         gg_thread_error_of_runtime()->code || gg_cache_of(0, &cache) != GG_OK ||
         cache->filters.count || gg_stream_current(0, &stream) != GG_OK || !stream->is_default;
}

bool gg_backward_begin(void) {
  GG_LOCKED;
  if (threads_differ()) return false;
  gg_blas_borrow_handle(true);
  return true;
}

void gg_backward_end(void) { gg_blas_borrow_handle(false); }
