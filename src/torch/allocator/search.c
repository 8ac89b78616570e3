/* Where the room for a request comes from, in the order that PyTorch tries. */
#include "torch/allocator/cache.h"

#define OWN_SEGMENT_FROM (10 * GG_MIB) /* smaller large requests share segments */

static gg_block *take_from_other_pools(gg_cache *cache, gg_request *request) {
  if (request->bin->pool != &cache->main) return NULL;
  for (gg_pool *pool = cache->main.next; pool; pool = pool->next) {
    gg_request borrowed = *request;
    borrowed.bin = request->bin->is_small ? &pool->small : &pool->large;
    gg_block *block = pool->options.use_on_oom && pool->references ? gg_bin_take(&borrowed) : NULL;
    if (block) return block;
  }
  return NULL;
}

/* The cache, then the device, then the device again after giving back more and more. */
static gg_status find_block(gg_cache *cache, gg_request *request, gg_block **out_block) {
  bool collecting = cache->limit != UINT64_MAX && gg_settings.garbage_collection_threshold > 0;
  request->bin->searches += collecting;
  if ((*out_block = gg_bin_take(request))) return GG_OK;
  if (!gg_limbo_is_empty() && !cache->original) {
    gg_cache_collect_shared();
    if ((*out_block = gg_bin_take(request))) return GG_OK;
  }
  if (collecting) gg_reclaim_aged(cache);

  gg_status status = gg_segment_grow(request, out_block);
  if (status == GG_ERR_DEVICE_MEMORY && (*out_block = take_from_other_pools(cache, request)))
    return GG_OK;
  if (status == GG_ERR_DEVICE_MEMORY && gg_reclaim_oversize(request))
    status = gg_segment_grow(request, out_block);
  if (status == GG_ERR_DEVICE_MEMORY && !gg_cache_has_filters(cache)) {
    gg_reclaim_all(cache);
    cache->stats.num_alloc_retries++;
    status = gg_segment_grow(request, out_block);
  }
  if (status == GG_ERR_DEVICE_MEMORY && !cache->original) gg_cache_explain_failure(request);
  return status;
}

gg_status gg_pool_alloc(gg_pool *pool, gg_stream *stream, size_t size, gg_block **out_block) {
  gg_request request = {
      .stream = stream, .size = gg_round_request(size), .stack = gg_history_stack(GG_ACTION_alloc)};
  request.bin = request.size <= GG_SMALL_LIMIT ? &pool->small : &pool->large;
  request.segment_size = request.bin->is_small             ? GG_SMALL_SEGMENT
                         : request.size < OWN_SEGMENT_FROM ? gg_settings.large_segment_size
                                                           : gg_round_up(request.size, 2 * GG_MIB);
  pool->requests++;
  gg_status status = find_block(pool->cache, &request, out_block);
  pool->requests--;
  GG_TRY(status);
  GG_TRY(gg_block_occupy(*out_block, &request, size));
  gg_block_verify(*out_block);
  return GG_OK;
}
