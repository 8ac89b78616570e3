/* The operating system. Whatever is specific to Linux stays in os.c, beside a POSIX path. */
#ifndef GG_OS_H
#define GG_OS_H

#include "base/base.h"

size_t gg_os_page_size(void);

/* Address space that costs nothing until it is touched; NULL on failure. Large ranges are aligned
 * for huge pages. `size` is rounded up to pages here and below. */
void *gg_os_map(size_t size, bool inherited_by_children);
void gg_os_unmap(void *base, size_t size);

/* Gives the pages back to the host and keeps the addresses. */
void gg_os_discard(void *base, size_t size);

/* `allowed` is made of GG_READ and GG_WRITE. */
void gg_os_protect(uintptr_t begin, uintptr_t end, unsigned allowed);

/* What the process can still take, by the machine's and its control group's limits; UINT64_MAX
 * where that cannot be known. */
uint64_t gg_os_available_memory(void);

/* How much of a range has no host page yet. */
uint64_t gg_os_untouched_bytes(uintptr_t begin, uintptr_t end);

uint64_t gg_os_now(void); /* monotonic nanoseconds */
uint64_t gg_os_wall_microseconds(void);
void gg_os_sleep_until(uint64_t deadline);

#endif
