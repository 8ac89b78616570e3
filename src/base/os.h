/* The operating system. What is specific to Linux or macOS stays in os.c, beside a POSIX path. */
#ifndef GG_OS_H
#define GG_OS_H

#include "base/base.h"

#if defined(__linux__) && !defined(GG_POSIX_ONLY)
#define GG_LINUX
#endif

size_t gg_os_page_size(void);
size_t gg_os_core_count(void); /* those that the process may use */

/* Address space that costs nothing until it is touched; NULL on failure. Large ranges are aligned
 * for huge pages. `size` is rounded up to pages here and below. */
void *gg_os_map(size_t size, bool inherited_by_children);
void gg_os_unmap(void *base, size_t size);

/* Keeps addresses that are free from being mapped, until gg_os_unmap. Returns whether it could. */
bool gg_os_reserve_at(void *base, size_t size);

/* Gives the pages back to the host and keeps the addresses. */
void gg_os_discard(void *base, size_t size);

/* `allowed` is made of GG_READ and GG_WRITE. */
void gg_os_protect(uintptr_t begin, uintptr_t end, unsigned allowed);

/* What the process can still take, by the machine's and its control group's limits; UINT64_MAX
 * where that cannot be known. */
uint64_t gg_os_available_memory(void);

/* How much of a range has no host page yet; 0 where that cannot be known. */
uint64_t gg_os_untouched_bytes(uintptr_t begin, uintptr_t end);

/* A file of memory that goes away with its last user, except that outside Linux a maker who is
 * killed leaves it behind. Another process of the same user can open it
 * by its maker's pid and descriptor, for as long as the maker has not closed it. Both return a
 * descriptor, or -1. `identity` tells the file from a later one with the same descriptor. */
int gg_os_shared_create(size_t size, uint64_t *out_identity);
int gg_os_shared_open(long pid, int file, uint64_t identity);
void gg_os_shared_close(int file); /* for the maker */

/* Maps part of the file: anywhere, or with `over` in place of that memory, whose contents it takes
 * on. NULL on failure. */
void *gg_os_shared_map(int file, size_t offset, size_t size, void *over);

/* From now on a page that is touched costs one small page. */
void gg_os_avoid_huge_pages(void);

/* Tells the overlay of a dry run, if there is one. See overlay/notes.h. */
void gg_os_note(const char *note);

/* Whether a signal with this si_code surely came from a process, and whether it surely came from a
 * fault, which happens again when the handler returns. A Mac gives both the code of a fault. */
bool gg_os_was_sent(int code);
bool gg_os_will_repeat(int code);

uint64_t gg_os_now(void); /* monotonic nanoseconds */
uint64_t gg_os_wall_microseconds(void);
void gg_os_sleep_until(uint64_t deadline);

#endif
