/* The objects that callers hold pointers to. Everything here needs the lock.
 *
 * Each kind lives in a table whose memory is never freed, so any pointer can be checked without
 * being followed. A slot is reused only after GG_STALE_HANDLES others have been given up. */
#ifndef GG_HANDLES_H
#define GG_HANDLES_H

#include "base/base.h"

/* Make it the first member of its owner, so that the two pointers convert. */
typedef struct gg_handle {
  struct gg_handle *next_spare;
  int64_t uses; /* the callers', together, count as one */
  bool is_live; /* callers may still use it */
} gg_handle;

enum { GG_HANDLE_CHUNKS = 16 };

typedef struct gg_handle_table {
  const char *noun;
  size_t item_size, live, made;
  char *chunks[GG_HANDLE_CHUNKS]; /* each is twice as long as the last */
} gg_handle_table;

/* Slots that wait to be reused, the oldest first. */
typedef struct gg_spare_handles {
  gg_handle *first, *last;
  size_t count;
} gg_spare_handles;

/* A live object that is otherwise zeroed. */
gg_status gg_handle_open(gg_handle_table *table, gg_spare_handles *spare, void **out_object);

/* Fails with GG_ERR_INVALID_HANDLE unless `object` is a live one of the table's. */
gg_status gg_handle_check(const gg_handle_table *table, const void *object);

/* The same for a function that has no status to return, and so warns. */
bool gg_handle_is_usable(const gg_handle_table *table, const void *object, const char *function);

/* Takes the object away from callers. Their use remains to be dropped. */
void gg_handle_revoke(gg_handle_table *table, gg_handle *handle);

/* Returns whether that was the last use. The slot is then spare, and keeps its contents for as
 * long as the lock is held. */
bool gg_handle_drop(gg_spare_handles *spare, gg_handle *handle);

#endif
