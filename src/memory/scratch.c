/* Host memory for CPU kernels. Keeping it spares them a page fault for every page of every large
 * temporary, which is much of what they cost. */
#include "base/os.h"
#include "memory/memory.h"

#define MOST_KEPT (512 * GG_MIB)

typedef struct chunk {
  gg_node node;   /* by address when in use, by size when spare */
  gg_node by_age; /* when spare */
  void *base;
  size_t size;
} chunk;

static gg_tree in_use, spare, ages;
static size_t spare_bytes;
static uint64_t use_count;

static void take_spare(chunk *taken) {
  gg_tree_remove(&spare, &taken->node);
  gg_tree_remove(&ages, &taken->by_age);
  spare_bytes -= taken->size;
}

static void drop(chunk *unwanted) {
  gg_os_unmap(unwanted->base, unwanted->size);
  gg_host_free(unwanted);
}

static void trim_to(size_t bytes) {
  for (char *age; spare_bytes > bytes && (age = gg_tree_first(&ages));) {
    chunk *oldest = (chunk *)(age - offsetof(chunk, by_age));
    take_spare(oldest);
    drop(oldest);
  }
}

static gg_status new_chunk(size_t size, chunk **out_chunk) {
  chunk *made = gg_host_calloc(1, sizeof *made);
  if (!made) return gg_fail_host("a scratch record");
  /* A quarter of a power of two, so that a slowly growing size reuses its chunk. */
  made->size = gg_round_up(size, GG_MAX((size_t)1 << gg_log2(size / 4), gg_os_page_size()));
  made->base = gg_os_map(made->size, true);
  gg_status status = made->base ? GG_OK : gg_fail_host("a CPU kernel's temporary");
  gg_access whole = {.address = made->base, .item_size = size, .mode = GG_WRITE};
  if (status == GG_OK && gg_host_check_writes(&whole, 1) != GG_OK) {
    trim_to(0);
    status = gg_host_check_writes(&whole, 1);
  }
  if (status == GG_OK)
    *out_chunk = made;
  else if (made->base)
    drop(made);
  else
    gg_host_free(made);
  return status;
}

gg_status gg_scratch_alloc(size_t size, void **out_address) {
  GG_LOCKED;
  chunk *found = gg_tree_at_least(&spare, (gg_key){{size}});
  if (found && found->size / 2 <= GG_MAX(size, gg_os_page_size()))
    take_spare(found);
  else
    GG_TRY(new_chunk(GG_MAX(size, 1), &found));
  gg_tree_insert(&in_use, &found->node, (gg_key){{(uintptr_t)found->base}});
  *out_address = found->base;
  return GG_OK;
}

bool gg_scratch_free(void *address) {
  GG_LOCKED;
  chunk *found = gg_tree_at_least(&in_use, (gg_key){{(uintptr_t)address}});
  if (!found || found->base != address) return false;
  gg_tree_remove(&in_use, &found->node);
  if (found->size > MOST_KEPT / 2) {
    drop(found);
    return true;
  }
  gg_tree_insert(&ages, &found->by_age, (gg_key){{++use_count}});
  /* Of equal sizes the latest comes first: it is the likeliest to be in the processor's cache. */
  gg_tree_insert(&spare, &found->node, (gg_key){{found->size, ~use_count}});
  spare_bytes += found->size;
  trim_to(MOST_KEPT);
  return true;
}
