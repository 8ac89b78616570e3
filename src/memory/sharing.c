/* Device memory that other processes map too.
 *
 * A region gets a sparse file of its own size when it is first shared, and its chunks move into
 * that file as they are needed. After them comes a count, for every address where a block can
 * start, of the times that it has been shared and not yet given back. */
#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os.h"
#include "memory/memory.h"

#define CHUNK (2 * GG_MIB)
enum { SHARE_VERSION = 1, BLOCK_ALIGNMENT = 512 };

struct gg_sharing {
  int file;              /* -1 for memory that was received */
  uint64_t identity;     /* of the file */
  atomic_int *receivers; /* all of the counts, or for received memory its own */
  void *counts;          /* the mapping that holds them */
  size_t counts_size;
  bool moved[]; /* for each chunk */
};

static gg_status refused(void) {
  return gg_fail(GG_ERR_HOST_MEMORY, "the host refused shared memory. Raise `ulimit -n`");
}

static gg_status create_sharing(gg_region *region) {
  size_t data = gg_round_up(region->size, CHUNK);
  gg_sharing *made = gg_host_calloc(1, sizeof *made + data / CHUNK);
  if (!made) return gg_fail_host("a sharing record");
  made->counts_size = data / BLOCK_ALIGNMENT * sizeof *made->receivers;
  made->file = gg_os_shared_create(data + made->counts_size, &made->identity);
  if (made->file >= 0) made->counts = gg_os_shared_map(made->file, data, made->counts_size, NULL);
  made->receivers = made->counts;
  if (made->counts) {
    region->sharing = made;
    return GG_OK;
  }
  if (made->file >= 0) gg_os_shared_close(made->file);
  gg_host_free(made);
  return refused();
}

bool gg_region_was_received(const gg_region *region) {
  return region->sharing && region->sharing->file < 0;
}

gg_status gg_region_share(const void *address, size_t size, gg_share *out_share) {
  gg_region *region = gg_region_find(address);
  if (!region || region->place < 0 || gg_region_was_received(region))
    return gg_fail(GG_ERR_STATE,
                   "Attempted to send CUDA tensor received from another process; this is not "
                   "currently supported. Consider cloning before sending.");
  if (!region->sharing) GG_TRY(create_sharing(region));
  gg_sharing *sharing = region->sharing;
  size_t offset = (size_t)((const char *)address - region->base);
  for (size_t at = offset / CHUNK * CHUNK; at < offset + size; at += CHUNK) {
    size_t length = GG_MIN(CHUNK, region->size - at);
    if (!sharing->moved[at / CHUNK] &&
        !gg_os_shared_map(sharing->file, at, length, region->base + at))
      return refused();
    sharing->moved[at / CHUNK] = true;
  }
  sharing->receivers[offset / BLOCK_ALIGNMENT]++;
  *out_share = (gg_share){.version = SHARE_VERSION,
                          .pid = getpid(),
                          .file = sharing->file,
                          .identity = sharing->identity,
                          .offset = offset,
                          .size = size,
                          .count_at = gg_round_up(region->size, CHUNK) +
                                      offset / BLOCK_ALIGNMENT * sizeof *sharing->receivers};
  return GG_OK;
}

bool gg_region_has_receivers(const void *address) {
  const gg_region *region = gg_region_find(address);
  size_t offset = (size_t)((const char *)address - region->base);
  return !gg_is_forked() && region->sharing->receivers[offset / BLOCK_ALIGNMENT] > 0;
}

void gg_sharing_end(gg_sharing *sharing) {
  if (sharing && !gg_is_forked()) {
    if (sharing->file < 0)
      (*sharing->receivers)--;
    else
      gg_os_shared_close(sharing->file);
    gg_os_unmap(sharing->counts, sharing->counts_size);
  }
  gg_host_free(sharing);
}

static gg_status open_share(const gg_share *share, int *out_file) {
  *out_file = share->version == SHARE_VERSION
                  ? gg_os_shared_open((long)share->pid, (int)share->file, share->identity)
                  : -1;
  if (*out_file >= 0) return GG_OK;
  return gg_fail(GG_ERR_INVALID_HANDLE,
                 "process %ld no longer has what it shared. It must stay alive, and keep a shared "
                 "event, until the receiver has it",
                 (long)share->pid);
}

/* The count comes after the data, so both are then in the file. */
static bool lies_in(const gg_share *share, int file) {
  struct stat status;
  return fstat(file, &status) == 0 && share->count_at < (uint64_t)status.st_size &&
         share->count_at % sizeof(atomic_int) == 0 && share->offset <= share->count_at &&
         share->size <= share->count_at - share->offset;
}

gg_status gg_receive(int device, const gg_share *share, void **out_address) {
  GG_LOCKED;
  int file;
  GG_TRY(gg_device_activate(device));
  GG_TRY(open_share(share, &file));
  if (!lies_in(share, file)) {
    close(file);
    return gg_fail(GG_ERR_INVALID_ARGUMENT, "a shared block is not within what its sender shared");
  }
  size_t page = gg_os_page_size(), skipped = share->offset % page, at = share->count_at % page;
  gg_sharing *sharing = gg_host_calloc(1, sizeof *sharing);
  char *counts = gg_os_shared_map(file, share->count_at - at, page, NULL);
  gg_region wanted = {.size = skipped + share->size, .place = device, .sharing = sharing};
  wanted.base = gg_os_shared_map(file, share->offset - skipped, wanted.size, NULL);
  close(file);
  gg_status status = sharing && counts && wanted.base ? gg_region_add(wanted) : refused();
  if (status == GG_OK) {
    *sharing = (gg_sharing){-1, 0, (atomic_int *)(counts + at), counts, page};
    *out_address = wanted.base + skipped;
    return GG_OK;
  }
  if (counts) gg_os_unmap(counts, page);
  if (wanted.base) gg_os_unmap(wanted.base, wanted.size);
  gg_host_free(sharing);
  return status;
}

gg_status gg_shared_page_open(const gg_share *share, gg_shared_page *out_page) {
  gg_shared_page page = {.share = {.version = SHARE_VERSION, .pid = getpid()}, .is_own = !share};
  int file;
  if (share) {
    GG_TRY(open_share(share, &file));
    page.share = *share;
  } else {
    page.share.file = file = gg_os_shared_create(gg_os_page_size(), &page.share.identity);
    if (file < 0) return refused();
  }
  page.time = gg_os_shared_map(file, 0, gg_os_page_size(), NULL);
  if (share)
    close(file);
  else if (!page.time)
    gg_os_shared_close(file);
  if (!page.time) return refused();
  *out_page = page;
  return GG_OK;
}

void gg_shared_page_close(const gg_shared_page *page) {
  if (!page->time || gg_is_forked()) return;
  gg_os_unmap((void *)page->time, gg_os_page_size());
  if (page->is_own) gg_os_shared_close((int)page->share.file);
}
