/* Private pools, and the filters that send requests to them. */
#include "torch/allocator/cache.h"

gg_pool_id gg_pool_new_id(bool for_user) {
  static gg_pool_id last;
  GG_LOCKED;
  return for_user ? (gg_pool_id){.user = ++last.user} : (gg_pool_id){.graph = ++last.graph};
}

void gg_pool_init(gg_pool *pool, gg_cache *cache, gg_pool_id id) {
  *pool = (gg_pool){
      .id = id, .small = {.is_small = true, .pool = pool}, .large = {.pool = pool}, .cache = cache};
}

static gg_pool *find(gg_cache *cache, gg_pool_id id) {
  gg_pool *pool = cache->main.next;
  while (pool && (pool->id.graph != id.graph || pool->id.user != id.user)) pool = pool->next;
  return pool;
}

gg_pool *gg_pool_obtain(gg_cache *cache, gg_pool_id id, const gg_pool_options *options) {
  gg_pool *pool = find(cache, id);
  if (pool || !(pool = gg_host_calloc(1, sizeof *pool))) return pool;
  gg_pool_init(pool, cache, id);
  if (options) pool->options = *options;
  pool->next = cache->main.next;
  return cache->main.next = pool;
}

gg_status gg_pool_retain(int device, gg_pool_id id, const gg_pool_options *options) {
  GG_LOCKED;
  gg_cache *cache;
  GG_TRY(gg_cache_of(device, &cache));
  gg_pool *pool = gg_pool_obtain(cache, id, options);
  if (!pool) return gg_fail_host("a memory pool");
  pool->references++;
  return GG_OK;
}

static bool has_filter(const gg_pool *pool) {
  for (size_t i = 0; i < pool->cache->filters.count; i++)
    if (pool->cache->filters.items[i].pool == pool) return true;
  return false;
}

void gg_pools_reclaim(gg_cache *cache) {
  for (gg_pool **link = &cache->main.next; *link;) {
    gg_pool *pool = *link;
    if (!pool->references) gg_reclaim_pool(pool);
    if (pool->references || pool->segment_count || pool->requests || has_filter(pool)) {
      link = &pool->next;
    } else {
      *link = pool->next;
      gg_host_free(pool);
    }
  }
}

gg_status gg_pool_release(int device, gg_pool_id id, bool empty) {
  GG_LOCKED;
  gg_cache *cache;
  GG_TRY(gg_cache_of(device, &cache));
  gg_pool *pool = find(cache, id);
  if (!pool || !pool->references) return gg_fail(GG_ERR_STATE, "the memory pool is not in use");
  if (--pool->references) return GG_OK;
  if (empty && !cache->filters.count) gg_cache_collect_pending(cache, true);
  if (empty) gg_reclaim_pool(pool);
  gg_replicas_release_pool(pool, empty);
  return GG_OK;
}

int gg_pool_use_count(int device, gg_pool_id id) {
  GG_LOCKED;
  gg_cache *cache;
  const gg_pool *pool = gg_cache_of(device, &cache) == GG_OK ? find(cache, id) : NULL;
  return pool ? pool->references : 0;
}

gg_status gg_pool_begin_allocating(int device, gg_pool_id id, gg_filter_kind kind) {
  GG_LOCKED;
  gg_cache *cache;
  gg_stream *stream;
  GG_TRY(gg_cache_of(device, &cache));
  GG_TRY(gg_stream_current(device, &stream));
  const gg_pool *pool = find(cache, id);
  if (pool && has_filter(pool))
    return gg_fail(GG_ERR_STATE, "beginAllocateToPool: already recording to mempool_id");
  if (!GG_RESERVE(cache->filters, cache->filters.count + 1)) return gg_fail_host("a pool filter");
  GG_TRY(gg_pool_retain(device, id, NULL));
  cache->filters.items[cache->filters.count++] = (gg_filter){
      .pool = find(cache, id),
      .kind = kind,
      .thread = pthread_self(),
      .target = kind == GG_FILTER_CAPTURE ? gg_stream_capture_id(stream) : (uintptr_t)stream};
  return GG_OK;
}

gg_status gg_pool_end_allocating(int device, gg_pool_id id) {
  GG_LOCKED;
  gg_cache *cache;
  GG_TRY(gg_cache_of(device, &cache));
  size_t kept = 0;
  for (size_t i = 0; i < cache->filters.count; i++)
    if (cache->filters.items[i].pool != find(cache, id))
      cache->filters.items[kept++] = cache->filters.items[i];
  if (kept == cache->filters.count)
    return gg_fail(GG_ERR_STATE, "endAllocatePool: not currently recording to mempool_id");
  cache->filters.count = kept;
  return GG_OK;
}

static bool takes(const gg_filter *filter, const gg_stream *stream) {
  switch (filter->kind) {
    case GG_FILTER_THREAD: return pthread_equal(filter->thread, pthread_self());
    case GG_FILTER_STREAM: return filter->target == (uintptr_t)stream;
    case GG_FILTER_CAPTURE: return filter->target == gg_stream_capture_id(stream);
    default: return true;
  }
}

gg_pool *gg_pool_for(gg_cache *cache, const gg_stream *stream) {
  for (size_t i = cache->filters.count; i--;)
    if (takes(&cache->filters.items[i], stream)) return cache->filters.items[i].pool;
  return &cache->main;
}
