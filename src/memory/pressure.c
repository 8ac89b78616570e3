/* A card may be bigger than the machine. Fail a write that would get the process killed. */
#include "base/os.h"
#include "memory/memory.h"

#define MARGIN (256 * GG_MIB) /* left for the interpreter, and for reporting the error */

/* What may be written before the host has to be asked again. */
static uint64_t allowance;

size_t gg_access_span(const gg_access *access) {
  size_t last = 0;
  for (int i = 0; i < access->rank; i++) {
    if (!access->sizes[i]) return 0;
    last += (size_t)(access->sizes[i] - 1) * (size_t)access->strides[i];
  }
  return (last + 1) * access->item_size;
}

/* The bytes that an access is sure to write. */
static uint64_t written_bytes(const gg_access *access) {
  if ((access->mode & (GG_WRITE | GG_INDEXED)) != GG_WRITE) return 0;
  uint64_t bytes = access->item_size;
  for (int i = 0; i < access->rank; i++) bytes *= (uint64_t)access->sizes[i];
  return bytes;
}

gg_status gg_host_check_writes(const gg_access *accesses, size_t count) {
  uint64_t bytes = 0;
  for (size_t i = 0; i < count; i++) bytes += written_bytes(&accesses[i]);
  if (bytes <= allowance) {
    allowance -= bytes;
    return GG_OK;
  }

  uint64_t available = gg_os_available_memory(), spare = available - GG_MIN(available, MARGIN);
  if (bytes > spare) {
    bytes = 0;
    for (size_t i = 0; i < count; i++) {
      uint64_t most = written_bytes(&accesses[i]);
      uintptr_t begin = (uintptr_t)accesses[i].address;
      uint64_t untouched =
          most ? gg_os_untouched_bytes(begin, begin + gg_access_span(&accesses[i])) : 0;
      bytes += GG_MIN(most, untouched);
    }
  }
  if (bytes > GG_MAX(spare, GG_MIB))
    return gg_fail(
        GG_ERR_HOST_MEMORY,
        "the host is out of memory, not the GPU. ghostgpu keeps device memory in the host's; this "
        "operation needs %s more of it, and %s is available. To measure the program without "
        "computing its values, use `ghostgpu run --dry` or `ghostgpu fit`. To run it, use a "
        "smaller "
        "model or batch, or a machine with more memory.",
        gg_format_size(bytes).text, gg_format_size(available).text);
  allowance = GG_MAX((spare - GG_MIN(spare, bytes)) / 4, 16 * GG_MIB);
  return GG_OK;
}
