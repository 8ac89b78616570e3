/* Taking segments from the device, and choosing which to give back. */
#include "torch/allocator/cache.h"

gg_block *gg_segment_create(const gg_request *request, void *base, size_t size, size_t page) {
  static uint64_t last_serial;
  gg_segment *segment = gg_host_calloc(1, sizeof *segment);
  gg_block *block = gg_host_calloc(1, sizeof *block);
  if (!segment || !block) {
    gg_host_free(segment);
    gg_host_free(block);
    return NULL;
  }
  *segment = (gg_segment){.serial = ++last_serial,
                          .base = base,
                          .page = page,
                          .stream = request->stream,
                          .bin = request->bin,
                          .first = block,
                          .stack = gg_history_stack(GG_ACTION_segment_alloc)};
  *block = (gg_block){.address = base,
                      .size = size,
                      .segment = segment,
                      .unmapped = page != 0,
                      .stream = request->stream};
  gg_pool *pool = request->bin->pool;
  gg_tree_insert(&pool->cache->segments, &segment->node, (gg_key){{segment->serial}});
  pool->segment_count++;
  return block;
}

void gg_segment_count(const gg_segment *segment, const void *address, int64_t change) {
  static const gg_action actions[2][2] = {{GG_ACTION_segment_free, GG_ACTION_segment_alloc},
                                          {GG_ACTION_segment_unmap, GG_ACTION_segment_map}};
  gg_pool *pool = segment->bin->pool;
  gg_cache_stats *stats = &pool->cache->stats;
  int64_t sign = change > 0 ? 1 : -1;
  size_t size = (size_t)(change * sign);
  gg_bin_count(segment->bin, stats->reserved_bytes, change);
  gg_cache_publish_totals(pool->cache);
  ++*(change > 0 ? &stats->num_device_alloc : &stats->num_device_free);
  if (!segment->page) {
    gg_bin_count(segment->bin, stats->segment, sign);
    if (size >= gg_settings.max_split_size) gg_stat_add(&stats->oversize_segments, sign);
  }
  gg_action action = actions[segment->page != 0][change > 0];
  gg_history_add(pool->cache, (gg_trace_entry){.action = action,
                                               .address = (uintptr_t)address,
                                               .stream = gg_stream_handle(segment->stream),
                                               .size = size,
                                               .pool = pool->id,
                                               .stack = gg_history_stack(action)});
}

void gg_segment_destroy(gg_segment *segment) {
  gg_pool *pool = segment->bin->pool;
  gg_block *block = segment->first;
  GG_ASSERT(block->state == GG_BLOCK_FREE && !block->next);
  gg_bin_remove(block);
  gg_tree_remove(&pool->cache->segments, &segment->node);
  pool->segment_count--;
  if (!segment->page) gg_segment_count(segment, segment->base, -(int64_t)block->size);
  gg_source_give_back(pool, block);
  gg_host_free(segment);
}

gg_status gg_segment_grow(const gg_request *request, gg_block **out_block) {
  gg_lock_flush(); /* what has been given back to a plug-in makes room */
  const gg_pool *pool = request->bin->pool;
  uint64_t reserved = (uint64_t)pool->cache->stats.reserved_bytes[GG_ALL_POOLS].current;
  if (reserved + request->segment_size > pool->cache->limit && !gg_source_is_unlimited(pool->cache))
    return GG_ERR_DEVICE_MEMORY;
  if ((gg_settings.expandable_segments || gg_settings.async_backend) &&
      !pool->options.plugin.allocate)
    return gg_expandable_grow(request, out_block);

  void *base;
  GG_TRY(gg_source_take(request, &base));
  *out_block = gg_segment_create(request, base, request->segment_size, 0);
  if (!*out_block) {
    gg_source_undo(request, base, request->segment_size);
    return gg_fail_host("a segment record");
  }
  gg_segment_count((*out_block)->segment, base, (int64_t)request->segment_size);
  return GG_OK;
}

static bool is_whole_segment(const gg_block *block) {
  return !block->prev && !block->next && !block->segment->page;
}

/* garbage_collection_threshold: release the large segments that have been idle for longest. */
void gg_reclaim_aged(gg_cache *cache) {
  gg_bin *bin = &cache->main.large;
  int64_t threshold = (int64_t)(gg_settings.garbage_collection_threshold * (double)cache->limit);
  const int64_t *reserved = &cache->stats.reserved_bytes[GG_ALL_POOLS].current;
  uint64_t total_age = 0, count = 0;
  for (gg_block *block = gg_tree_first(&bin->free); block; block = gg_bin_next(block)) {
    if (!is_whole_segment(block)) continue;
    total_age += bin->searches - block->binned_at;
    count++;
  }
  while (count && *reserved > threshold) {
    uint64_t counted = count, summed = total_age;
    for (gg_block *block = gg_tree_first(&bin->free), *next; block; block = next) {
      next = gg_bin_next(block);
      uint64_t age = bin->searches - block->binned_at;
      if (!is_whole_segment(block) || age * counted < summed) continue;
      total_age -= age;
      count--;
      gg_segment_destroy(block->segment);
    }
  }
}

/* max_split_size_mb: release one oversize segment that is big enough, or else the biggest few. */
bool gg_reclaim_oversize(const gg_request *request) {
  if (gg_settings.max_split_size == SIZE_MAX) return false;
  size_t wanted = GG_MAX(request->size, gg_settings.max_split_size), released = 0;
  gg_key key = gg_bin_key(request->stream, wanted);
  gg_block *block = gg_tree_at_least(&request->bin->free, key);
  if (block && block->stream == request->stream && is_whole_segment(block)) {
    gg_segment_destroy(block->segment);
    return true;
  }
  while (released < wanted && (block = gg_tree_below(&request->bin->free, key)) &&
         block->stream == request->stream && block->size >= gg_settings.max_split_size) {
    key = block->node.key;
    if (!is_whole_segment(block)) continue;
    released += block->size;
    gg_segment_destroy(block->segment);
  }
  return released >= wanted;
}

static void reclaim_bin(gg_bin *bin) {
  /* What is left of a shrunken block is smaller, and so lies behind us. */
  for (gg_block *block = gg_tree_first(&bin->free); block;) {
    gg_key key = block->node.key;
    if (block->segment->page)
      gg_expandable_shrink(block);
    else if (is_whole_segment(block))
      gg_segment_destroy(block->segment);
    block = gg_tree_above(&bin->free, key);
  }
}

void gg_reclaim_pool(gg_pool *pool) {
  reclaim_bin(&pool->large);
  reclaim_bin(&pool->small);
}

void gg_reclaim_all(gg_cache *cache) {
  if (!gg_cache_has_filters(cache)) {
    cache->stats.num_sync_all_streams++;
    gg_cache_collect_pending(cache, true);
    gg_reclaim_pool(&cache->main);
  }
  gg_pools_reclaim(cache);
}
