#include <stdlib.h>
#include <string.h>

#include "base/base.h"

bool (*gg_host_hook)(int change);

void *gg_host_calloc(size_t count, size_t size) {
  if (gg_host_hook && !gg_host_hook(1)) return NULL;
  if (count != 1 || size > GG_KIB) return calloc(count, size);
  /* Each device allocation needs a record, and glibc's calloc passes over its cache of small
   * blocks. Without `volatile`, compilers make one calloc of these two calls. */
  void *volatile record = malloc(size);
  return record ? memset(record, 0, size) : NULL;
}

void gg_host_free(void *memory) {
  if (gg_host_hook && memory) gg_host_hook(-1);
  free(memory);
}

bool gg_host_reserve(void *items, size_t *capacity, size_t needed, size_t item_size) {
  if (needed <= *capacity) return true;
  size_t larger = GG_MAX(needed, 2 * *capacity);
  void *grown = gg_host_calloc(larger, item_size), *old;
  if (!grown) return false;
  memcpy((void *)&old, items, sizeof old);
  if (old) memcpy(grown, old, *capacity * item_size);
  gg_host_free(old);
  memcpy(items, (void *)&grown, sizeof grown);
  *capacity = larger;
  return true;
}
