/* Listing a folder. The kernel lists what is behind it; names that the view hides are taken out of
 * each batch, and those that only the view has are added where there is room. */
#include <dirent.h>
#include <stddef.h>

#include "calls.h"

enum { DESCRIPTOR = 1, BUFFER, CAPACITY };

typedef struct batch {
  char *bytes;
  size_t length, capacity;
  int64_t position; /* after its last record */
} batch;

static bool find_folder(const gg_call *call, gg_entry *out) {
  gg_path path, view;
  return !gg_descriptor_path(call->tracee->thread, (int)gg_argument(call, DESCRIPTOR), path) &&
         path[0] == '/' && !gg_view_name_of(path, view) && !gg_view_locate(view, out) &&
         out->node && !strcmp(out->path, path);
}

static gg_cursor *cursor_of(const gg_call *call, gg_node *folder, bool at_start) {
  gg_cursor fresh = {gg_tracee_process(call->tracee), (int)gg_argument(call, DESCRIPTOR)};
  for (size_t i = 0; i < folder->cursors.count; i++) {
    gg_cursor *cursor = &folder->cursors.items[i];
    if (cursor->process != fresh.process || cursor->descriptor != fresh.descriptor) continue;
    if (at_start) *cursor = fresh;
    return cursor;
  }
  if (!at_start) return NULL;
  GG_PUSH(folder->cursors, fresh);
  return &folder->cursors.items[folder->cursors.count - 1];
}

static void describe(struct dirent64 *record, const struct stat *status) {
  record->d_ino = status->st_ino;
  record->d_type = IFTODT(status->st_mode);
}

static void drop_hidden(batch *b, const gg_node *folder) {
  size_t kept = 0;
  for (size_t at = 0, size; at < b->length; at += size) {
    struct dirent64 *record = (struct dirent64 *)(b->bytes + at);
    size = record->d_reclen;
    b->position = record->d_off;
    const gg_node *node = gg_node_child(folder, record->d_name);
    struct stat status;
    if (node && node->path) {
      if (lstat(node->path, &status)) continue;
      describe(record, &status);
    }
    memmove(b->bytes + kept, record, size);
    kept += size;
  }
  b->length = kept;
}

/* Returns whether all have been given. */
static bool add_own(batch *b, const gg_entry *folder, gg_cursor *cursor) {
  for (size_t i = 0; i < folder->node->children.count; i++) {
    const gg_node *node = folder->node->children.items[i];
    gg_path beneath;
    struct stat status;
    if (!node->path || strcmp(node->name, cursor->last) <= 0 ||
        gg_join(beneath, folder->path, node->name) || !lstat(beneath, &status) ||
        lstat(node->path, &status))
      continue;
    size_t length = strlen(node->name) + 1;
    size_t size = (offsetof(struct dirent64, d_name) + length + 7) / 8 * 8;
    if (b->length + size > b->capacity) return false;
    struct dirent64 record = {.d_off = b->position, .d_reclen = (unsigned short)size};
    describe(&record, &status);
    memcpy(record.d_name, node->name, length);
    memcpy(b->bytes + b->length, &record, size);
    b->length += size;
    memcpy(cursor->last, node->name, length);
  }
  return true;
}

static long amend(gg_call *call, long result) {
  gg_entry folder;
  if (result < 0 || !find_folder(call, &folder)) return result;
  batch b = {.length = (size_t)result, .capacity = (uint32_t)gg_argument(call, CAPACITY)};
  b.capacity = GG_MIN(b.capacity, b.length + GG_MIB);
  b.bytes = gg_new(b.capacity + sizeof(struct dirent64));
  long answer = gg_tracee_read(call->tracee, gg_argument(call, BUFFER), b.bytes, b.length);
  if (!answer) {
    drop_hidden(&b, folder.node);
    gg_cursor *cursor = cursor_of(call, folder.node, call->kept.result == 0);
    if (cursor && add_own(&b, &folder, cursor))
      *cursor = folder.node->cursors.items[--folder.node->cursors.count];
    answer = gg_tracee_write(call->tracee, gg_argument(call, BUFFER), b.bytes, b.length);
  }
  free(b.bytes);
  return answer ? answer : result && !b.length ? GG_REPEAT : (long)b.length;
}

long gg_on_list(gg_call *call) {
  gg_entry folder;
  if (!find_folder(call, &folder)) return GG_PROCEED;
  int descriptor = (int)gg_argument(call, DESCRIPTOR);
  call->kept.result = (long)gg_tracee_descriptor_field(call->tracee, descriptor, "pos:", 10);
  call->afterwards = amend;
  return GG_PROCEED;
}
