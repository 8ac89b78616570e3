/* Skipped weights are zeros, and cost no disk whoever writes them: once something has been skipped,
 * the overlay makes large writes itself, and leaves holes. */
#include <sys/syscall.h>
#include <sys/uio.h>

#include "areas.h"
#include "calls.h"
#include "filter.h"
#include "notes.h"

enum { BLOCK = 4096, SAMPLES = 16, MOST_PIECES = 16, MOST_AT_ONCE = 0x7ffff000 };

static bool is_blank(const char *bytes, size_t size) {
  return !bytes[0] && !memcmp(bytes, bytes + 1, size - 1);
}

static bool seems_to_have_zeros(gg_tracee *tracee, const struct iovec *piece) {
  char sample[BLOCK];
  if (piece->iov_len < GG_LARGE_WRITE) return false;
  size_t samples = GG_MIN((size_t)SAMPLES, piece->iov_len / GG_LARGE_WRITE + 1);
  for (size_t i = 0; i < samples; i++) {
    uint64_t at = (uintptr_t)piece->iov_base + (piece->iov_len - BLOCK) / (samples - 1) * i;
    if (!gg_tracee_read(tracee, at, sample, BLOCK) && is_blank(sample, BLOCK)) return true;
  }
  return false;
}

static int write_all(int file, const char *bytes, size_t size, off_t at) {
  for (ssize_t done; size; bytes += done, size -= (size_t)done, at += done)
    if ((done = pwrite(file, bytes, size, at)) < 0) return -errno;
  return 0;
}

/* `end` is that of the file: beyond it, a hole needs no punching. */
static int write_run(int file, const char *bytes, size_t size, off_t at, bool blank, off_t end) {
  if (blank &&
      (at >= end || !fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, at, (off_t)size)))
    return 0;
  return write_all(file, bytes, size, at);
}

static int write_piece(gg_tracee *tracee, int file, const struct iovec *piece, off_t at,
                       off_t end) {
  static char bytes[256 * GG_KIB];
  for (size_t done = 0, size; done < piece->iov_len; done += size, at += (off_t)size) {
    size = GG_MIN(sizeof bytes - (size_t)at % BLOCK, piece->iov_len - done);
    GG_TRY(gg_tracee_read(tracee, (uintptr_t)piece->iov_base + done, bytes, size));
    size_t run = 0, next = 0;
    bool run_is_blank = false;
    for (size_t part; next < size; next += part) {
      part = GG_MIN(BLOCK - ((size_t)at + next) % BLOCK, size - next);
      bool blank = is_blank(bytes + next, part);
      if (blank == run_is_blank) continue;
      GG_TRY(write_run(file, bytes + run, next - run, at + (off_t)run, run_is_blank, end));
      run = next;
      run_is_blank = blank;
    }
    GG_TRY(write_run(file, bytes + run, size - run, at + (off_t)run, run_is_blank, end));
  }
  return 0;
}

/* Makes a file reach `end`, without shortening it if another writer has gone further. */
static int extend(int file, off_t end) {
  struct stat status;
  GG_TRY(gg_checked(fstat(file, &status)));
  if (status.st_size >= end) return 0;
  GG_TRY(write_all(file, "", 1, end - 1));
  /* The next write may well go on with zeros in the same block. */
  char last[BLOCK];
  off_t begin = (end - 1) / BLOCK * BLOCK;
  if (pread(file, last, BLOCK, begin) == end - begin && is_blank(last, (size_t)(end - begin)))
    fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, begin, BLOCK);
  return 0;
}

static int open_as_own(const gg_tracee *tracee, int descriptor, struct stat *out_status) {
  char link[64];
  snprintf(link, sizeof link, "/proc/%d/fd/%d", tracee->thread, descriptor);
  if (stat(link, out_status) || !S_ISREG(out_status->st_mode)) return -1;
  long long flags = gg_tracee_descriptor_field(tracee, descriptor, "flags:", 8);
  return flags < 0 || !(flags & O_ACCMODE) || flags & O_APPEND ? -1
                                                               : open(link, O_RDWR | O_CLOEXEC);
}

static long report_size(gg_call *call, long result) {
  return result < 0 ? result : call->kept.result;
}

static long write_pieces(gg_call *call, struct iovec *pieces, size_t count) {
  int descriptor = (int)gg_argument(call, 1);
  struct stat status;
  int file = open_as_own(call->tracee, descriptor, &status);
  if (file < 0) return GG_PROCEED;
  bool has_zeros = false, has_place = call->made.number == SYS_pwrite64;
  for (size_t i = 0; i < count; i++) has_zeros |= seems_to_have_zeros(call->tracee, &pieces[i]);
  off_t start = has_place ? (off_t)gg_argument(call, 4)
                          : gg_tracee_descriptor_field(call->tracee, descriptor, "pos:", 10);
  int error = has_zeros && start >= 0 ? 0 : -EINVAL;
  size_t total = 0;
  for (size_t i = 0; !error && i < count; total += pieces[i++].iov_len) {
    pieces[i].iov_len = GG_MIN(pieces[i].iov_len, MOST_AT_ONCE - total);
    error = write_piece(call->tracee, file, &pieces[i], start + (off_t)total, status.st_size);
  }
  if (!error) error = extend(file, start + (off_t)total);
  gg_path path;
  if (!error && gg_has_reached(GG_EXPOSED) && gg_mark_of(&status) == GG_UNMARKED &&
      !gg_descriptor_path(getpid(), file, path) && gg_area_of(path) == GG_TEMPORARY)
    gg_mark_file(path, &status, GG_SPARSE);
  close(file);
  if (error) return GG_PROCEED; /* the kernel writes the same bytes again, or says why it cannot */
  if (has_place) return (long)total;
  call->made =
      (gg_system_call){SYS_lseek, {(uint64_t)descriptor, (uint64_t)start + total, SEEK_SET}};
  call->kept.result = (long)total;
  call->afterwards = report_size;
  return GG_PROCEED;
}

long gg_on_write(gg_call *call) {
  struct iovec piece = {(void *)gg_argument(call, 2), gg_argument(call, 3)};
  return gg_has_reached(GG_SKIPPED) ? write_pieces(call, &piece, 1) : GG_PROCEED;
}

long gg_on_writev(gg_call *call) {
  struct iovec pieces[MOST_PIECES];
  size_t count = gg_argument(call, 3);
  if (!gg_has_reached(GG_SKIPPED) || count > MOST_PIECES ||
      gg_tracee_read(call->tracee, gg_argument(call, 2), pieces, count * sizeof *pieces))
    return GG_PROCEED;
  return write_pieces(call, pieces, count);
}

/* NumPy reserves the room for an array before it writes it. */
long gg_on_fallocate(gg_call *call) {
  bool only_reserves = (int)gg_argument(call, 2) == FALLOC_FL_KEEP_SIZE;
  return only_reserves && gg_has_reached(GG_SKIPPED) ? 0 : GG_PROCEED;
}

/* The kernel's copies fill holes. Told that it cannot do this one, a program reads and writes. */
long gg_on_transfer(gg_call *call) {
  struct stat ends[2];
  const int places[] = {call->rule->at.folder, call->rule->to.folder};
  for (int i = 0; i < 2; i++) {
    char link[64];
    snprintf(link, sizeof link, "/proc/%d/fd/%d", call->tracee->thread,
             (int)gg_argument(call, places[i]));
    if (!gg_has_reached(GG_SKIPPED) || stat(link, &ends[i]) || !S_ISREG(ends[i].st_mode))
      return GG_PROCEED;
  }
  bool has_holes = ends[0].st_size - ends[0].st_blocks * 512 > (off_t)GG_MIB / 2;
  return !has_holes ? GG_PROCEED : call->made.number == SYS_sendfile ? -EINVAL : -EXDEV;
}
