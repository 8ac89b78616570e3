/* How a device's requests would fare on other cards. Each card has a twin of the device's cache,
 * which gets the same requests as they come, so nothing has to be stored. A twin that runs out
 * notes where, and carries on overdrawn, which shows by how much. */
#include "race/race.h"
#include "timeline/timeline.h"

static bool create_twins(gg_cache *cache) {
  size_t count = 1;
  while (count < GG_MOST_VERDICTS && gg_card_at((int)count - 1)) count++;
  if (!(cache->twins = gg_host_calloc(count, sizeof *cache->twins))) return false;
  for (size_t i = 0; i < count; i++) {
    gg_cache_init(&cache->twins[i], cache->device, i ? gg_card_at((int)i - 1) : cache->card);
    cache->twins[i].original = cache;
  }
  cache->twin_count = count;
  return true;
}

static gg_pool *twin_pool(gg_cache *twin, const gg_pool *pool) {
  if (pool == &pool->cache->main) return &twin->main;
  gg_pool *found = gg_pool_obtain(twin, pool->id, &pool->options);
  if (found) found->references = pool->references;
  return found;
}

static gg_block *allocate(gg_cache *twin, const gg_pool *pool, gg_stream *stream, size_t size) {
  gg_block *block = NULL;
  gg_pool *own = twin_pool(twin, pool);
  gg_cache_apply_fraction(twin, twin->original->fraction);
  gg_status status = own ? gg_pool_alloc(own, stream, size, &block) : GG_ERR_HOST_MEMORY;
  if (status == GG_ERR_DEVICE_MEMORY) {
    if (!twin->stats.num_ooms++) twin->failed_at = gg_site_of(GG_SITE_LATEST);
    twin->overdrawn = true;
    status = gg_pool_alloc(own, stream, size, &block);
    twin->overdrawn = false;
  }
  twin->is_spoilt |= status != GG_OK;
  return status == GG_OK ? block : NULL;
}

gg_block **gg_twins_alloc(const gg_pool *pool, gg_stream *stream, size_t size) {
  gg_cache *cache = pool->cache;
  gg_block **blocks = cache->twins || create_twins(cache)
                          ? (gg_block **)gg_host_calloc(cache->twin_count, sizeof *blocks)
                          : NULL;
  cache->is_spoilt |= !blocks;
  for (size_t i = 0; blocks && i < cache->twin_count; i++)
    blocks[i] = allocate(&cache->twins[i], pool, stream, size);
  return blocks;
}

void gg_twins_free(const gg_cache *cache, gg_block **blocks) {
  for (size_t i = 0; blocks && i < cache->twin_count; i++)
    if (blocks[i]) gg_block_vacate(blocks[i]);
  gg_host_free((void *)blocks);
}

void gg_twins_empty(const gg_cache *cache) {
  for (size_t i = 0; i < cache->twin_count; i++) gg_reclaim_all(&cache->twins[i]);
}

void gg_twins_release_pool(const gg_pool *pool, bool empty) {
  for (size_t i = 0; i < pool->cache->twin_count; i++) {
    gg_pool *own = twin_pool(&pool->cache->twins[i], pool);
    if (own && empty) gg_reclaim_pool(own);
  }
}

size_t gg_twins_judge(const gg_cache *cache, gg_verdict *out_verdicts) {
  for (size_t i = 0; i < cache->twin_count; i++) {
    const gg_cache *twin = &cache->twins[i];
    if (cache->is_spoilt || twin->is_spoilt) return 0;
    int64_t usable =
        (int64_t)GG_MIN(twin->limit, twin->card->memory_bytes - twin->card->context_bytes);
    int64_t reserved = twin->stats.reserved_bytes[GG_ALL_POOLS].peak;
    out_verdicts[i] = (gg_verdict){twin->card, usable,
                                   twin->stats.num_ooms ? GG_MAX(reserved, usable + 1) : reserved,
                                   twin->stats.num_alloc_retries, twin->failed_at};
  }
  return cache->twin_count;
}
