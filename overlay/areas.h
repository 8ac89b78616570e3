/* Where the program may really write. Everywhere else its changes go to the stage. */
#ifndef GG_OVERLAY_AREAS_H
#define GG_OVERLAY_AREAS_H

#include "resolve.h"

/* The first two hold whatever else does. Among the rest the innermost counts, and of equals the
 * later in this list. */
typedef enum gg_area_kind {
  GG_WRITABLE,  /* by the user's word */
  GG_OUTPUT,    /* a pattern for files that we write ourselves */
  GG_TEMPORARY, /* writable, apart from folders that hold weights */
  GG_CACHE,
  GG_PROTECTED,
  GG_AREA_KINDS
} gg_area_kind;

typedef struct gg_area {
  gg_area_kind kind;
  const char *path;
} gg_area;

/* The areas must last. What exists now is old from here on. */
void gg_areas_start(const gg_area *areas, size_t count);
const gg_area *gg_area_at(size_t index); /* NULL after the last */
gg_area_kind gg_area_of(const char *path);
bool gg_holds_area(const char *folder, gg_area_kind kind); /* at it, or below */
bool gg_is_old(const char *path);

/* Whether the name may really be made, removed or replaced, and what is behind it changed. */
bool gg_is_free(const gg_found *found);

/* The same, for what other names may share: the contents and the attributes. */
bool gg_are_contents_free(const gg_found *found);

/* Makes a name that is about to be made free, if it is of a kind that should appear at once. `mode`
 * has its type. */
void gg_free_if_harmless(const gg_found *found, mode_t mode);
bool gg_was_made(const char *path);

#endif
