#include <stdlib.h>
#include <string.h>

#include "base/base.h"

void *gg_host_calloc(size_t count, size_t size) { return calloc(count, size); }

void gg_host_free(void *memory) { free(memory); }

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
