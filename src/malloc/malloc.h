/* Giving memory back once the streams are done with it. Both need the lock. */
#ifndef GG_MALLOC_H
#define GG_MALLOC_H

#include "memory/memory.h"

/* gg_free for an address that is known to be good. It cannot fail, and reports no races. */
void gg_region_free(void *address);

/* Undoes gg_region_commit. */
void gg_region_decommit(void *address, size_t size);

#endif
