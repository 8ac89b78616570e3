/* The address ranges that are device memory or pinned memory. Everything here needs the lock. */
#ifndef GG_MEMORY_H
#define GG_MEMORY_H

#include "base/tree.h"
#include "device/device.h"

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
  gg_sharing *sharing; /* set if another process may have it mapped, or owns it */
} gg_region;

/* Records memory that is mapped already. */
gg_status gg_region_add(gg_region wanted);

/* The region that holds `address`, or NULL. */
gg_region *gg_region_find(const void *address);

/* gg_malloc, for memory that only gg_region_release frees. */
gg_status gg_region_allocate(int device, size_t size, void **out_address);

/* Device address space that is charged to the card piece by piece. */
gg_status gg_region_reserve(int device, size_t size, void **out_address);
gg_status gg_region_commit(void *address, size_t size);
void gg_region_decommit(void *address, size_t size);

/* gg_free for an address that is known to be good. It cannot fail, and reports no races. */
void gg_region_release(void *address);

/* Grows whenever a region is freed. */
uint64_t gg_region_release_count(void);

/* ---- sharing.c ---- */

/* Lends the range that starts a block. Each loan is ended by one gg_give_back, in any process. */
gg_status gg_region_share(const void *address, size_t size, gg_share *out_share);
bool gg_region_is_lent(const void *address); /* for an address that has been shared */
void gg_sharing_end(gg_sharing *sharing);    /* NULL is allowed */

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

void gg_stat_add(gg_stat *stat, int64_t change);
void gg_stat_reset(gg_stat *stat, gg_reset what);

#endif
