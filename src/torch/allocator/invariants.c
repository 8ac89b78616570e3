/* What must be true of the cache between any two requests. */
#include "torch/allocator/cache.h"

#ifdef GG_DEBUG

static bool is_free(const gg_block *block) { return block && block->state == GG_BLOCK_FREE; }

static bool is_binned(const gg_block *block) {
  const gg_bin *bin = block->segment->bin;
  return gg_tree_at_least(block->unmapped ? &bin->unmapped : &bin->free, block->node.key) == block;
}

static void verify_pair(const gg_block *first, const gg_block *second) {
  GG_ASSERT(first->next == second && second->prev == first);
  GG_ASSERT(first->segment == second->segment);
  GG_ASSERT(first->address + first->size == second->address);
  GG_ASSERT(!(is_free(first) && is_free(second) && first->unmapped == second->unmapped));
}

void gg_block_verify(const gg_block *block) {
  GG_ASSERT_LOCKED();
  GG_ASSERT(block->size && block->stream == block->segment->stream);
  GG_ASSERT(is_free(block) == is_binned(block));
  GG_ASSERT(is_free(block) || (!block->unmapped && block->requested <= block->size));
  if (block->prev)
    verify_pair(block->prev, block);
  else
    GG_ASSERT(block->segment->first == block && block->address == block->segment->base);
  if (block->next) verify_pair(block, block->next);
}

void gg_cache_verify(const gg_cache *cache) {
  int64_t reserved = 0, active = 0, requested = 0;
  size_t segments = 0;
  for (const gg_segment *segment = gg_tree_first(&cache->segments); segment;
       segment = gg_tree_above(&cache->segments, segment->node.key), segments++) {
    for (const gg_block *block = segment->first; block; block = block->next) {
      gg_block_verify(block);
      reserved += block->unmapped ? 0 : (int64_t)block->size;
      active += is_free(block) ? 0 : (int64_t)block->size;
      requested += is_free(block) ? 0 : (int64_t)block->requested;
    }
  }
  for (const gg_pool *pool = cache->main.next; pool; pool = pool->next)
    segments -= pool->segment_count;
  GG_ASSERT(segments == cache->main.segment_count);
  GG_ASSERT(reserved == cache->stats.reserved_bytes[GG_ALL_POOLS].current);
  GG_ASSERT(active == cache->stats.active_bytes[GG_ALL_POOLS].current);
  GG_ASSERT(requested == cache->stats.requested_bytes[GG_ALL_POOLS].current);
  GG_ASSERT(active >= cache->stats.allocated_bytes[GG_ALL_POOLS].current);
}

#endif
