/* Blocks that other processes have too. */
#include "race/race.h"
#include "torch/allocator/cache.h"

static gg_block *limbo; /* freed, but other processes still have them */

bool gg_limbo_is_empty(void) { return !limbo; }

void gg_limbo_add(gg_block *block) {
  block->next_pending = limbo;
  limbo = block;
  gg_cache_collect_shared();
}

void gg_cache_collect_shared(void) {
  GG_LOCKED;
  for (gg_block **link = &limbo; *link;) {
    gg_block *block = *link;
    if (gg_region_has_receivers(block->address)) {
      link = &block->next_pending;
      continue;
    }
    *link = block->next_pending;
    block->is_shared = false;
    gg_block_free(block);
  }
}

gg_status gg_cache_share(const void *address, size_t size, gg_share *out_share) {
  GG_LOCKED;
  gg_access whole = {.address = address, .item_size = size, .mode = GG_WRITE};
  GG_TRY(gg_deferred_make_way(&(gg_work){.accesses = &whole, .access_count = 1}));
  gg_block *block = gg_block_at(address);
  const gg_region *region = gg_region_find(address);
  if ((block && (block->address != address || size > block->size)) ||
      (region && size > (size_t)(region->base + region->size - (const char *)address)))
    return gg_fail(GG_ERR_INVALID_ARGUMENT, "only a whole allocation can be shared");
  GG_TRY(gg_region_share(address, size, out_share));
  if (block) block->is_shared = true;
  return GG_OK;
}
