/* Private pools, and the routes that send requests to them. */
#include "cache/cache.h"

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

static bool is_routed_to(const gg_pool *pool) {
  for (size_t i = 0; i < pool->cache->routes.count; i++)
    if (pool->cache->routes.items[i].pool == pool) return true;
  return false;
}

void gg_pools_reclaim(gg_cache *cache) {
  for (gg_pool **link = &cache->main.next; *link;) {
    gg_pool *pool = *link;
    if (!pool->references) gg_reclaim_pool(pool);
    if (pool->references || pool->segment_count || pool->requests || is_routed_to(pool)) {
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
  if (empty && !cache->routes.count) gg_cache_collect_pending(cache, true);
  if (empty) gg_reclaim_pool(pool);
  gg_twins_release_pool(pool, empty);
  return GG_OK;
}

int gg_pool_use_count(int device, gg_pool_id id) {
  GG_LOCKED;
  gg_cache *cache;
  const gg_pool *pool = gg_cache_of(device, &cache) == GG_OK ? find(cache, id) : NULL;
  return pool ? pool->references : 0;
}

gg_status gg_pool_begin_route(int device, gg_pool_id id, gg_route_kind kind) {
  GG_LOCKED;
  gg_cache *cache;
  gg_stream *stream;
  GG_TRY(gg_cache_of(device, &cache));
  GG_TRY(gg_stream_current(device, &stream));
  const gg_pool *pool = find(cache, id);
  if (pool && is_routed_to(pool))
    return gg_fail(GG_ERR_STATE, "beginAllocateToPool: already recording to mempool_id");
  if (!GG_RESERVE(cache->routes, cache->routes.count + 1)) return gg_fail_host("a pool route");
  GG_TRY(gg_pool_retain(device, id, NULL));
  cache->routes.items[cache->routes.count++] = (gg_route){
      .pool = find(cache, id),
      .kind = kind,
      .thread = pthread_self(),
      .target = kind == GG_ROUTE_CAPTURE ? gg_stream_capture_id(stream) : (uintptr_t)stream};
  return GG_OK;
}

gg_status gg_pool_end_route(int device, gg_pool_id id) {
  GG_LOCKED;
  gg_cache *cache;
  GG_TRY(gg_cache_of(device, &cache));
  size_t kept = 0;
  for (size_t i = 0; i < cache->routes.count; i++)
    if (cache->routes.items[i].pool != find(cache, id))
      cache->routes.items[kept++] = cache->routes.items[i];
  if (kept == cache->routes.count)
    return gg_fail(GG_ERR_STATE, "endAllocatePool: not currently recording to mempool_id");
  cache->routes.count = kept;
  return GG_OK;
}

static bool takes(const gg_route *route, const gg_stream *stream) {
  switch (route->kind) {
    case GG_ROUTE_THREAD: return pthread_equal(route->thread, pthread_self());
    case GG_ROUTE_STREAM: return route->target == (uintptr_t)stream;
    case GG_ROUTE_CAPTURE: return route->target == gg_stream_capture_id(stream);
    default: return true;
  }
}

gg_pool *gg_pool_for(gg_cache *cache, const gg_stream *stream) {
  for (size_t i = cache->routes.count; i--;)
    if (takes(&cache->routes.items[i], stream)) return cache->routes.items[i].pool;
  return &cache->main;
}
