/* A request's way through the cache, and a block's way back. */
#include "cache/cache.h"

#include <stdatomic.h>
#include <string.h>

#include "base/os.h"
#include "stream/stream.h"
#include "timeline/timeline.h"

#define OWN_SEGMENT_FROM (10 * GG_MIB) /* smaller large requests share segments */
#define ABSURD ((size_t)1 << 60)

static gg_cache caches[GG_MAX_DEVICES];
static gg_tree allocated; /* on every device, by address */
static gg_block *on_loan; /* freed, but other processes still have them */
static gg_plugin plugin;
static bool bypassed;
static atomic_int release; /* 0 until started */

int gg_torch_release(void) { return release; }

bool gg_cache_is_started(void) { return release != 0; }

gg_status gg_cache_start(int torch_release) {
  GG_LOCKED;
  if (!release) release = torch_release;
  return gg_device_check(0);
}

const char *gg_cache_backend(void) {
  GG_LOCKED;
  return plugin.allocate ? "pluggable" : gg_settings.async_backend ? "cudaMallocAsync" : "native";
}

void gg_cache_set_enabled(bool enabled) {
  GG_LOCKED;
  bypassed = !enabled;
}

bool gg_cache_is_enabled(void) {
  GG_LOCKED;
  return !bypassed;
}

gg_status gg_cache_replace(gg_plugin replacement) {
  GG_LOCKED;
  if (release) return gg_fail(GG_ERR_STATE, "Can't swap an already initialized allocator");
  plugin = replacement;
  return GG_OK;
}

void gg_cache_apply_fraction(gg_cache *cache, double fraction) {
  double total = (double)cache->card->memory_bytes;
  cache->fraction = fraction;
  cache->limit = fraction < 1 ? (uint64_t)(fraction * total) : UINT64_MAX;
}

void gg_cache_init(gg_cache *cache, int device, const gg_card *card) {
  cache->device = device;
  cache->card = card;
  gg_pool_init(&cache->main, cache, (gg_pool_id){0, 0});
  gg_cache_apply_fraction(cache, gg_settings.memory_fraction);
}

gg_status gg_cache_of(int device, gg_cache **out_cache) {
  const gg_card *card;
  GG_TRY(gg_device_card(device, &card));
  gg_cache *cache = *out_cache = &caches[device];
  if (!cache->card) gg_cache_init(cache, device, card);
  return GG_OK;
}

gg_status gg_cache_set_fraction(int device, double fraction) {
  GG_LOCKED;
  gg_cache *cache;
  GG_TRY(gg_cache_of(device, &cache));
  if (!(fraction >= 0 && fraction <= 1))
    return gg_fail(GG_ERR_INVALID_ARGUMENT, "invalid fraction:%g. Please set within [0, 1].",
                   fraction);
  gg_cache_apply_fraction(cache, fraction);
  return GG_OK;
}

gg_status gg_cache_get_fraction(int device, double *out_fraction) {
  GG_LOCKED;
  gg_cache *cache;
  GG_TRY(gg_cache_of(device, &cache));
  *out_fraction = cache->fraction;
  return GG_OK;
}

bool gg_cache_surely_fits(int device, size_t size) {
  GG_LOCKED;
  gg_cache *cache;
  if (gg_cache_of(device, &cache) != GG_OK) return false;
  if (gg_supply_is_unlimited(cache)) return true;
  const gg_card *card = cache->card;
  uint64_t room = GG_MIN(cache->limit, card->memory_bytes - card->context_bytes);
  return size <= room - GG_MIN(room, (uint64_t)cache->stats.allocated_bytes[GG_ALL_POOLS].current);
}

static void finish_free(gg_block *block, const gg_site *stack) {
  gg_history_add_block(GG_ACTION_free_completed, block, stack);
  if (block->notes.twins) gg_twins_free(block->segment->bin->pool->cache, block->notes.twins);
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

static gg_block *take_from_lenders(gg_cache *cache, gg_request *request) {
  if (request->bin->pool != &cache->main) return NULL;
  for (gg_pool *pool = cache->main.next; pool; pool = pool->next) {
    gg_request lent = *request;
    lent.bin = request->bin->is_small ? &pool->small : &pool->large;
    gg_block *block = pool->options.use_on_oom && pool->references ? gg_bin_take(&lent) : NULL;
    if (block) return block;
  }
  return NULL;
}

/* The cache, then the device, then the device again after giving back more and more. */
static gg_status find_block(gg_cache *cache, gg_request *request, gg_block **out_block) {
  bool collecting = cache->limit != UINT64_MAX && gg_settings.garbage_collection_threshold > 0;
  request->bin->searches += collecting;
  if ((*out_block = gg_bin_take(request))) return GG_OK;
  if (on_loan && !cache->original) {
    gg_cache_collect_shared();
    if ((*out_block = gg_bin_take(request))) return GG_OK;
  }
  if (collecting) gg_reclaim_aged(cache);

  gg_status status = gg_segment_grow(request, out_block);
  if (status == GG_ERR_DEVICE_MEMORY && (*out_block = take_from_lenders(cache, request)))
    return GG_OK;
  if (status == GG_ERR_DEVICE_MEMORY && gg_reclaim_oversize(request))
    status = gg_segment_grow(request, out_block);
  if (status == GG_ERR_DEVICE_MEMORY && !gg_cache_is_routing(cache)) {
    gg_reclaim_all(cache);
    cache->stats.num_alloc_retries++;
    status = gg_segment_grow(request, out_block);
  }
  if (status == GG_ERR_DEVICE_MEMORY && !cache->original) gg_cache_explain_failure(request);
  return status;
}

static void count_allocation(const gg_block *block, int64_t sign) {
  const gg_bin *bin = block->segment->bin;
  gg_cache_stats *stats = &bin->pool->cache->stats;
  gg_bin_count(bin, stats->allocation, sign);
  gg_bin_count(bin, stats->allocated_bytes, sign * (int64_t)block->size);
  if (block->size >= gg_settings.max_split_size) gg_stat_add(&stats->oversize_allocations, sign);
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
  return gg_block_occupy(*out_block, &request, size);
}

static gg_status alloc_cached(gg_stream *stream, size_t size, gg_block **out_block) {
  gg_cache *cache;
  GG_TRY(gg_cache_of(stream->device, &cache));
  if (cache->pending && !cache->routes.count) gg_cache_collect_pending(cache, false);
  gg_pool *pool = gg_pool_for(cache, stream);
  gg_block **twins = gg_recording & GG_RECORD_USAGE ? gg_twins_alloc(pool, stream, size) : NULL;
  gg_status status = gg_pool_alloc(pool, stream, size, out_block);
  if (status != GG_OK) {
    gg_twins_free(cache, twins);
    return status;
  }
  (*out_block)->notes = (gg_block_notes){.twins = twins};
  count_allocation(*out_block, 1);
  gg_history_add_block(GG_ACTION_alloc, *out_block, (*out_block)->stack);
  return GG_OK;
}

static gg_status alloc_direct(gg_stream *stream, size_t size, gg_block **out_block) {
  gg_block *block = gg_host_calloc(1, sizeof *block);
  if (!block) return gg_fail_host("a block record");
  void *address = NULL;
  gg_status status = GG_OK;
  if (!plugin.allocate)
    status = gg_region_allocate(stream->device, size, &address);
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

gg_status gg_cache_alloc(gg_stream *stream, size_t size, void **out_address) {
  *out_address = NULL;
  if (size >= ABSURD)
    return gg_fail(GG_ERR_DEVICE_MEMORY,
                   "CUDA out of memory. Tried to allocate more than 1EB memory.");
  GG_LOCKED;
  GG_TRY(gg_stream_check(stream));
  if (!size) return GG_OK;
  gg_block *block;
  GG_TRY((plugin.allocate || bypassed ? alloc_direct : alloc_cached)(stream, size, &block));
  block->born = gg_current_tick();
  if (gg_recording) gg_usage_count(block, 1);
  gg_tree_insert(&allocated, &block->node, (gg_key){{(uintptr_t)block->address}});
  *out_address = block->address;
  return GG_OK;
}

gg_block *gg_block_holding(uintptr_t address) {
  gg_block *block = gg_tree_below(&allocated, (gg_key){{address, 1}});
  return block && address - (uintptr_t)block->address < block->size ? block : NULL;
}

bool gg_cache_block_at(uintptr_t address, uintptr_t *out_stream, uint64_t *out_born) {
  const gg_block *block = gg_block_holding(address);
  if (!block) return false;
  *out_stream = gg_stream_handle(block->stream);
  *out_born = block->born;
  return true;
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
  if (plugin.allocate) {
    gg_plugin_release(plugin, block);
    return;
  }
  gg_region_release(block->address);
  gg_host_free(block);
}

static void free_block(gg_block *block) {
  if (gg_recording) gg_usage_count(block, -1);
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

void gg_cache_collect_shared(void) {
  GG_LOCKED;
  for (gg_block **link = &on_loan; *link;) {
    gg_block *block = *link;
    if (gg_region_is_lent(block->address)) {
      link = &block->next_pending;
      continue;
    }
    *link = block->next_pending;
    block->is_shared = false;
    free_block(block);
  }
}

gg_status gg_cache_free(void *address) {
  if (!address) return GG_OK;
  GG_LOCKED;
  gg_block *block = gg_block_holding((uintptr_t)address);
  if (!block || block->address != address)
    return gg_fail(GG_ERR_STATE, "invalid device pointer: %p", address);
  gg_tree_remove(&allocated, &block->node);
  if (block->is_shared) {
    block->next_pending = on_loan;
    on_loan = block;
    gg_cache_collect_shared();
  } else {
    free_block(block);
  }
  return GG_OK;
}

gg_status gg_cache_share(const void *address, size_t size, gg_share *out_share) {
  GG_LOCKED;
  gg_access whole = {.address = address, .item_size = size, .mode = GG_WRITE};
  GG_TRY(gg_deferred_make_way(&(gg_work){.accesses = &whole, .access_count = 1}));
  gg_block *block = gg_block_holding((uintptr_t)address);
  const gg_region *region = gg_region_find(address);
  if ((block && (block->address != address || size > block->size)) ||
      (region && size > (size_t)(region->base + region->size - (const char *)address)))
    return gg_fail(GG_ERR_INVALID_ARGUMENT, "only a whole allocation can be shared");
  GG_TRY(gg_region_share(address, size, out_share));
  if (block) block->is_shared = true;
  return GG_OK;
}

gg_status gg_cache_record_stream(const void *address, gg_stream *stream) {
  GG_LOCKED;
  GG_TRY(gg_stream_check(stream));
  gg_block *block = gg_block_holding((uintptr_t)address);
  if (!block || !block->segment || block->stream == stream) return GG_OK;
  for (size_t i = 0; i < block->users.count; i++)
    if (block->users.items[i] == stream) return GG_OK;
  return GG_PUSH(block->users, stream) ? GG_OK : gg_fail_host("a block's streams");
}

gg_status gg_cache_empty(void) {
  GG_LOCKED;
  for (int device = 0; device < gg_device_count(); device++) {
    gg_cache *cache;
    GG_TRY(gg_cache_of(device, &cache));
    gg_reclaim_all(cache);
    gg_twins_empty(cache);
  }
  return GG_OK;
}
