/* The cache of pinned blocks. A request is rounded up to a power of two, and a freed block is kept
 * for the next request of its size. */
#include "base/os.h"
#include "malloc/malloc.h"
#include "race/race.h"

enum { SIZE_CLASSES = 63 };

static GG_VECTOR(void *) spare[SIZE_CLASSES];
static size_t block_count[SIZE_CLASSES];
static gg_pinned_stats stats;

static void add_duration(gg_duration_stat *stat, uint64_t started) {
  int64_t microseconds = (int64_t)(gg_os_now() - started) / 1000;
  stat->total += microseconds;
  stat->max = GG_MAX(stat->max, microseconds);
  stat->min = stat->min ? GG_MIN(stat->min, microseconds) : microseconds;
  stat->count++;
}

static void count(gg_stat *blocks, gg_stat *bytes, int size_class, int64_t sign) {
  gg_stat_add(blocks, sign);
  gg_stat_add(bytes, sign * ((int64_t)1 << size_class));
}

/* The latest spare block that no delayed copy is still to use; NULL if there is none. */
static void *take_spare(int size_class) {
  void **blocks = spare[size_class].items;
  for (size_t i = spare[size_class].count; i--;) {
    void *block = blocks[i];
    const uint64_t busy_until = gg_region_find(block)->busy_until;
    if (busy_until && busy_until > gg_os_now()) continue;
    blocks[i] = blocks[--spare[size_class].count];
    return block;
  }
  return NULL;
}

gg_status gg_pinned_alloc(size_t size, void **out_address) {
  *out_address = NULL;
  if (!size) return GG_OK;
  int size_class = size > 1 ? gg_log2(size - 1) + 1 : 0;
  if (size_class >= SIZE_CLASSES) return gg_fail_host("that much pinned memory");
  GG_LOCKED;
  *out_address = take_spare(size_class);
  if (!*out_address) {
    /* Room to put the block back is made now, so that freeing cannot fail. */
    if (!GG_RESERVE(spare[size_class], block_count[size_class] + 1))
      return gg_fail_host("the pinned cache");
    uint64_t started = gg_os_now();
    GG_TRY(gg_malloc_pinned((size_t)1 << size_class, out_address));
    add_duration(&stats.host_alloc_time, started);
    count(&stats.allocations, &stats.allocated_bytes, size_class, 1);
    block_count[size_class]++;
  }
  gg_region *region = gg_region_find(*out_address);
  region->keeper = GG_PINNED_IN_USE, region->allocation.requested = size;
  count(&stats.active_requests, &stats.active_bytes, size_class, 1);
  return GG_OK;
}

void gg_pinned_free(void *address) {
  GG_LOCKED;
  gg_region *region = gg_region_find(address);
  if (!region || region->base != address || region->keeper != GG_PINNED_IN_USE) return;
  region->keeper = GG_KEPT_BY_CORE;
  int size_class = gg_log2(region->size);
  /* PyTorch holds a block back until the copies that use it are over, so reuse is no race. */
  gg_race_forget(address, region->size, NULL);
  spare[size_class].items[spare[size_class].count++] = address;
  count(&stats.active_requests, &stats.active_bytes, size_class, -1);
}

gg_status gg_pinned_empty(void) {
  GG_LOCKED;
  for (int size_class = 0; size_class < SIZE_CLASSES; size_class++) {
    while (spare[size_class].count) {
      uint64_t started = gg_os_now();
      gg_region_free(spare[size_class].items[--spare[size_class].count]);
      add_duration(&stats.host_free_time, started);
      count(&stats.allocations, &stats.allocated_bytes, size_class, -1);
      block_count[size_class]--;
    }
  }
  return GG_OK;
}

gg_pinned_stats gg_pinned_get_stats(void) {
  GG_LOCKED;
  return stats;
}

static void reset_duration(gg_duration_stat *stat, gg_reset what) {
  if (what == GG_RESET_PEAK)
    stat->min = stat->max = 0;
  else
    stat->total = stat->count = 0;
}

void gg_pinned_reset_stats(gg_reset what) {
  GG_LOCKED;
  gg_stat_reset(&stats.active_requests, what);
  gg_stat_reset(&stats.active_bytes, what);
  gg_stat_reset(&stats.allocations, what);
  gg_stat_reset(&stats.allocated_bytes, what);
  reset_duration(&stats.host_alloc_time, what);
  reset_duration(&stats.host_free_time, what);
}
