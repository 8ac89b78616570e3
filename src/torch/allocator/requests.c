/* A block's life, from the request to its return. */
#include <string.h>

#include "base/os.h"
#include "stream/stream.h"
#include "torch/allocator/cache.h"

#define ABSURD ((size_t)1 << 60)

static void finish_free(gg_block *block, const gg_site *stack) {
  gg_history_add_block(GG_ACTION_free_completed, block, stack);
  if (block->replicas) gg_replicas_free(block->segment->bin->pool->cache, block->replicas);
  gg_trial_note_free(block, block->stream->device);
  gg_block_vacate(block);
}

void gg_cache_collect_pending(gg_cache *cache, bool wait) {
  for (gg_block **link = &cache->pending; *link;) {
    gg_block *block = *link;
    if (!wait && block->ready_at && block->ready_at > gg_os_now()) {
      link = &block->next_pending;
      continue;
    }
    *link = block->next_pending;
    finish_free(block, block->stack);
  }
}

static void count_allocation(const gg_block *block, int64_t sign) {
  const gg_bin *bin = block->segment->bin;
  gg_cache_stats *stats = &bin->pool->cache->stats;
  gg_bin_count(bin, stats->allocation, sign);
  gg_bin_count(bin, stats->allocated_bytes, sign * (int64_t)block->size);
  if (block->size >= gg_settings.max_split_size) gg_stat_add(&stats->oversize_allocations, sign);
  gg_cache_publish_totals(bin->pool->cache);
}

static gg_block **alloc_replicas(const gg_pool *pool, gg_stream *stream, size_t size) {
  return gg_recording & GG_RECORD_USAGE ? gg_replicas_alloc(pool, stream, size) : NULL;
}

static void book(gg_block *block, gg_block **replicas) {
  block->replicas = replicas;
  gg_trial_note_alloc(block, block->stream->device);
  count_allocation(block, 1);
  gg_history_add_block(GG_ACTION_alloc, block, block->stack);
}

static gg_status alloc_cached(gg_stream *stream, size_t size, gg_block **out_block) {
  gg_cache *cache;
  GG_TRY(gg_cache_of(stream->device, &cache));
  if (cache->pending && !cache->filters.count) gg_cache_collect_pending(cache, false);
  gg_pool *pool = gg_pool_for(cache, stream);
  gg_block **replicas = alloc_replicas(pool, stream, size);
  gg_status status = gg_pool_alloc(pool, stream, size, out_block);
  if (status != GG_OK) {
    gg_replicas_free(cache, replicas);
    return status;
  }
  book(*out_block, replicas);
  if (pool != &cache->main && gg_stream_is_capturing(stream))
    gg_region_find((*out_block)->address)->holds_graphs = true;
  return GG_OK;
}

static gg_status alloc_direct(gg_plugin plugin, gg_stream *stream, size_t size,
                              gg_block **out_block) {
  gg_block *block = gg_host_calloc(1, sizeof *block);
  if (!block) return gg_fail_host("a block record");
  void *address = NULL;
  gg_status status = GG_OK;
  if (!plugin.allocate)
    status = gg_region_allocate(stream->device, size, GG_KEPT_BY_CORE, &address);
  else if (!(address = gg_plugin_allocate(plugin, size, stream)))
    status = gg_fail(GG_ERR_DEVICE_MEMORY,
                     "CUDA out of memory. The pluggable allocator returned "
                     "NULL for %s",
                     gg_format_size(size).text);
  if (status != GG_OK) {
    gg_host_free(block);
    return status;
  }
  *block = (gg_block){.address = address, .size = size, .requested = size, .stream = stream};
  *out_block = block;
  return GG_OK;
}

static void enrol(gg_block *block) {
  block->allocation = (gg_allocation){.origin = GG_FROM_CACHE,
                                      .device = block->stream->device,
                                      .address = block->address,
                                      .size = block->size,
                                      .requested = block->requested,
                                      .stream = gg_stream_handle(block->stream),
                                      .born = gg_current_tick()};
  if (gg_recording) gg_usage_count(&block->allocation, 1);
  gg_allocation_add(&block->allocation);
}

gg_status gg_cache_alloc(gg_stream *stream, size_t size, void **out_address) {
  *out_address = NULL;
  if (size >= ABSURD)
    return gg_fail(GG_ERR_DEVICE_MEMORY,
                   "CUDA out of memory. Tried to allocate more than 1EB memory.");
  GG_LOCKED;
  GG_TRY(gg_stream_check(stream));
  if (!size) return GG_OK;
  gg_block *block;
  gg_plugin plugin;
  GG_TRY(gg_cache_is_bypassed(&plugin) ? alloc_direct(plugin, stream, size, &block)
                                       : alloc_cached(stream, size, &block));
  enrol(block);
  *out_address = block->address;
  return GG_OK;
}

gg_status gg_cache_alloc_at(int device, void *address, size_t size, size_t requested) {
  GG_LOCKED;
  gg_cache *cache;
  gg_block *block;
  GG_TRY(gg_cache_of(device, &cache));
  gg_cache_collect_pending(cache, true);
  GG_TRY(gg_block_occupy_at(cache, address, size, requested, &block));
  book(block, alloc_replicas(block->segment->bin->pool, block->stream, requested));
  enrol(block);
  return GG_OK;
}

gg_block *gg_block_at(const void *address) {
  char *found = (char *)gg_allocation_from(GG_FROM_CACHE, address);
  return found ? (gg_block *)(found - offsetof(gg_block, allocation)) : NULL;
}

/* The block is not reused before its users' work so far is over, so that work cannot race. */
static void wait_for_users(gg_block *block) {
  block->ready_at = 0;
  for (size_t i = 0; i < block->users.count; i++) {
    const gg_stream *user = block->users.items[i];
    const gg_clock *clock = gg_stream_clock(user);
    if (clock) gg_race_forget(block->address, block->size, clock);
    block->ready_at = GG_MAX(block->ready_at, user->busy_until);
  }
  gg_host_free((void *)block->users.items);
  memset(&block->users, 0, sizeof block->users);
}

static void free_direct(gg_block *block) {
  /* A plug-in's own reuse of the memory is its own business. */
  gg_race_forget(block->address, block->size, NULL);
  gg_plugin plugin;
  if (gg_cache_is_bypassed(&plugin) && plugin.allocate) {
    gg_plugin_free(plugin, block);
    return;
  }
  gg_region_free(block->address);
  gg_host_free(block);
}

void gg_block_free(gg_block *block) {
  if (gg_recording) gg_usage_count(&block->allocation, -1);
  if (!block->segment) {
    free_direct(block);
    return;
  }
  const gg_site *stack = gg_history_stack(GG_ACTION_free_requested);
  if (!stack) stack = block->stack;
  count_allocation(block, -1);
  gg_history_add_block(GG_ACTION_free_requested, block, stack);
  if (!block->users.count) {
    finish_free(block, stack);
    return;
  }
  gg_cache *cache = block->segment->bin->pool->cache;
  wait_for_users(block);
  block->state = GG_BLOCK_PENDING;
  block->next_pending = cache->pending;
  cache->pending = block;
}

gg_status gg_cache_free(void *address) {
  if (!address) return GG_OK;
  GG_LOCKED;
  gg_block *block = gg_block_at(address);
  if (!block || block->address != address)
    return gg_fail(GG_ERR_STATE, "invalid device pointer: %p", address);
  gg_allocation_remove(&block->allocation);
  (block->is_shared ? gg_limbo_add : gg_block_free)(block);
  return GG_OK;
}

gg_stream *gg_cache_stream_of(const void *address) {
  GG_LOCKED;
  const gg_block *block = gg_block_at(address);
  const gg_pool *pool = block && block->segment ? block->segment->bin->pool : NULL;
  return pool && pool == &pool->cache->main ? block->stream : NULL;
}

gg_status gg_cache_record_stream(const void *address, gg_stream *stream) {
  GG_LOCKED;
  GG_TRY(gg_stream_check(stream));
  gg_block *block = gg_block_at(address);
  if (!block || !block->segment || block->stream == stream) return GG_OK;
  for (size_t i = 0; i < block->users.count; i++)
    if (block->users.items[i] == stream) return GG_OK;
  return GG_PUSH(block->users, stream) ? GG_OK : gg_fail_host("a block's streams");
}
