/* The address ranges that are device memory or pinned memory. Everything here needs the lock. */
#ifndef GG_MEMORY_H
#define GG_MEMORY_H

#include "base/tree.h"
#include "device/device.h"
#include "memory/allocations.h"

typedef struct gg_sharing gg_sharing;

/* Who may free a region. */
typedef enum gg_keeper {
  GG_KEPT_BY_CORE,   /* the caching allocator, or for received memory gg_give_back */
  GG_KEPT_BY_CALLER, /* gg_free */
  GG_BORROWED,       /* gg_unpin: it is the caller's own memory, pinned in place */
  GG_PINNED_IN_USE   /* gg_pinned_free */
} gg_keeper;

typedef struct gg_region {
  gg_node node; /* by end address */
  char *base;
  size_t size;
  uint64_t charged; /* against the card's capacity */
  int place;        /* a device or GG_PINNED */
  gg_keeper keeper;
  bool is_managed;          /* the host may use it too */
  bool holds_graphs;        /* which go on using its blocks after those have been freed */
  uint64_t busy_until;      /* of pinned memory: when the delays before its copies end */
  gg_sharing *sharing;      /* set if another process may have it mapped, or owns it */
  const char *origin;       /* who has allocated it, for kernels' reports; may be NULL */
  gg_allocation allocation; /* if gg_malloc made it */
} gg_region;

static inline size_t gg_region_usable(const gg_region *region) {
  return region->allocation.requested ? region->allocation.requested : region->size;
}

/* The first records memory that is mapped already, and the second maps it. */
gg_status gg_region_add(gg_region wanted);
gg_status gg_region_map(gg_region wanted, void **out_address);

/* Forgets a region, which the caller unmaps. */
void gg_region_remove(gg_region *region);

/* The region that contains `address`; and that or else the next above it. NULL for none. */
gg_region *gg_region_find(const void *address);
gg_region *gg_region_from(const void *address);

/* Maps device memory, and charges it to the card. */
gg_status gg_region_allocate(int device, size_t size, gg_keeper keeper, void **out_address);

/* Device address space that is charged to the card piece by piece. */
gg_status gg_region_reserve(int device, size_t size, void **out_address);
gg_status gg_region_commit(void *address, size_t size);
void gg_region_uncharge(gg_region *region, uint64_t size);

/* Grows whenever a region is freed. */
uint64_t gg_region_free_count(void);

/* ---- sharing.c ---- */

/* Shares the range that starts a block with one receiver, who ends that by gg_give_back. */
gg_status gg_region_share(const void *address, size_t size, gg_share *out_share);
bool gg_region_has_receivers(const void *address); /* for an address that has been shared */
bool gg_region_was_received(const gg_region *region);
void gg_sharing_end(gg_sharing *sharing); /* NULL is allowed */

/* One number that several processes see. */
typedef struct gg_shared_page {
  _Atomic uint64_t *time; /* NULL unless it is open */
  gg_share share;
  bool is_own;
} gg_shared_page;

gg_status gg_shared_page_open(const gg_share *share, gg_shared_page *out_page); /* NULL for new */
void gg_shared_page_close(const gg_shared_page *page);

/* ---- pressure.c, stat.c ---- */

/* Fails, saying what to do, if the host cannot give pages to what is about to be written. */
gg_status gg_host_check_writes(const gg_access *accesses, size_t count);

/* The bytes from an access's first to one past its last; 0 if it is empty. */
size_t gg_access_span(const gg_access *access);

/* The bytes of its items, as if none overlapped. */
static inline size_t gg_access_bytes(const gg_access *access) {
  size_t bytes = access->item_size;
  for (int i = 0; i < access->rank; i++) bytes *= (size_t)access->sizes[i];
  return bytes;
}

void gg_stat_add(gg_stat *stat, int64_t change);
void gg_stat_reset(gg_stat *stat, gg_reset what);

#endif
