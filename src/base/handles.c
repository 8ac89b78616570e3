#include "base/handles.h"

#include <string.h>

enum { FIRST_CHUNK = 64 };

static size_t length_of(int chunk) { return (size_t)FIRST_CHUNK << chunk; }

static gg_handle *new_slot(gg_handle_table *table) {
  int chunk = gg_log2(table->made / FIRST_CHUNK + 1);
  if (chunk >= GG_HANDLE_CHUNKS) return NULL;
  if (!table->chunks[chunk])
    table->chunks[chunk] = gg_host_calloc(length_of(chunk), table->item_size);
  if (!table->chunks[chunk]) return NULL;
  size_t index = table->made++ + FIRST_CHUNK - length_of(chunk);
  return (gg_handle *)(table->chunks[chunk] + index * table->item_size);
}

static gg_handle *oldest_slot(const gg_handle_table *table, gg_spare_handles *spare) {
  gg_handle *oldest = spare->first;
  spare->first = oldest->next_spare;
  spare->count--;
  return memset(oldest, 0, table->item_size);
}

gg_status gg_handle_open(gg_handle_table *table, gg_spare_handles *spare, void **out_object) {
  if (table->live == GG_MAX_HANDLES)
    return gg_fail(GG_ERR_UNSUPPORTED, "a process can have at most %d %ss at a time",
                   GG_MAX_HANDLES, table->noun);
  gg_handle *handle = spare->count > GG_STALE_HANDLES ? oldest_slot(table, spare) : new_slot(table);
  if (!handle) return gg_fail(GG_ERR_HOST_MEMORY, "no host memory for another %s", table->noun);
  *handle = (gg_handle){.uses = 1, .is_live = true};
  table->live++;
  *out_object = handle;
  return GG_OK;
}

gg_status gg_handle_check(const gg_handle_table *table, const void *object) {
  for (int chunk = 0; chunk < GG_HANDLE_CHUNKS && table->chunks[chunk]; chunk++) {
    uintptr_t offset = (uintptr_t)object - (uintptr_t)table->chunks[chunk];
    if (offset < length_of(chunk) * table->item_size && offset % table->item_size == 0 &&
        ((const gg_handle *)(table->chunks[chunk] + offset))->is_live)
      return GG_OK;
  }
  return gg_fail(GG_ERR_INVALID_HANDLE, "%p is not a live %s", object, table->noun);
}

bool gg_handle_is_usable(const gg_handle_table *table, const void *object, const char *function) {
  if (gg_handle_check(table, object) == GG_OK) return true;
  gg_warn("%s: %s", function, gg_last_error());
  return false;
}

void gg_handle_revoke(gg_handle_table *table, gg_handle *handle) {
  handle->is_live = false;
  table->live--;
}

bool gg_handle_drop(gg_spare_handles *spare, gg_handle *handle) {
  if (--handle->uses) return false;
  *(spare->count++ ? &spare->last->next_spare : &spare->first) = handle;
  spare->last = handle;
  return true;
}
