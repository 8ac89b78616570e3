#include <string.h>

#include "torch/allocator/cache.h"

static gg_status cache_with_stats(int device, gg_cache **out_cache) {
  if (!strcmp(gg_cache_backend(), "pluggable"))
    return gg_fail(GG_ERR_STATE,
                   "CUDAPluggableAllocator does not yet support getDeviceStats. If "
                   "you need it, please file an issue describing your use case.");
  if (gg_cache_of(device, out_cache) == GG_OK) return GG_OK;
  return gg_fail(GG_ERR_STATE, "Invalid device argument %d: did you call init?", device);
}

/* The driver's pool reports only the bytes asked for, and its size in steps of 32 MiB. */
static gg_cache_stats as_driver_pool(const gg_cache_stats *own) {
  gg_stat used = own->requested_bytes[GG_ALL_POOLS];
  gg_cache_stats stats = {0};
  stats.allocated_bytes[GG_ALL_POOLS] = (gg_stat){.current = used.current, .peak = used.peak};
  stats.active_bytes[GG_ALL_POOLS] = stats.allocated_bytes[GG_ALL_POOLS];
  gg_stat held = own->reserved_bytes[GG_ALL_POOLS];
  stats.reserved_bytes[GG_ALL_POOLS] =
      (gg_stat){.current = (int64_t)gg_round_up((size_t)held.current, 32 * GG_MIB),
                .peak = (int64_t)gg_round_up((size_t)held.peak, 32 * GG_MIB)};
  return stats;
}

gg_status gg_cache_get_stats(int device, gg_cache_stats *out_stats) {
  GG_LOCKED;
  gg_cache *cache;
  GG_TRY(cache_with_stats(device, &cache));
  cache->stats.max_split_size = (int64_t)gg_settings.max_split_size;
  *out_stats = gg_settings.async_backend ? as_driver_pool(&cache->stats) : cache->stats;
  return GG_OK;
}

gg_status gg_cache_reset_stats(int device, gg_reset what) {
  GG_LOCKED;
  gg_cache *cache;
  GG_TRY(cache_with_stats(device, &cache));
  gg_cache_stats *stats = &cache->stats;
#define RESET_POOLED(name) \
  for (int kind = 0; kind < GG_POOL_KINDS; kind++) gg_stat_reset(&stats->name[kind], what);
#define RESET_PLAIN(name) gg_stat_reset(&stats->name, what);
#define RESET_COUNTER(name) stats->name = 0;
  GG_POOLED_STATS(RESET_POOLED)
  GG_PLAIN_STATS(RESET_PLAIN)
  if (what == GG_RESET_ACCUMULATED) {
    GG_COUNTERS(RESET_COUNTER)
  }
  return GG_OK;
}
