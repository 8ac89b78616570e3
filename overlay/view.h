/* The file system as the program sees it: the real one, with some names redirected.
 *
 * A name is redirected either to a slot of the stage, or, once the program has moved something that
 * must stay, to that thing's real path. A slot with nothing in it hides the name. So a change never
 * needs more than a redirection and, for a file that is opened for writing, a copy. */
#ifndef GG_OVERLAY_VIEW_H
#define GG_OVERLAY_VIEW_H

#include "support.h"

/* What the program has set on something that it may not change. */
typedef struct gg_attributes {
  bool has_mode, has_times[2];
  mode_t mode;
  struct timespec times[2]; /* of access and of modification */
} gg_attributes;

/* How far a listing has got with the names that only the view has. */
typedef struct gg_cursor {
  pid_t process;
  int descriptor;
  char last[NAME_MAX + 1];
} gg_cursor;

/* A name that is redirected or has attributes, or a folder on the way to one. */
typedef struct gg_node {
  char *name;
  struct gg_node *parent;
  GG_VECTOR(struct gg_node *) children; /* by name */
  char *path;                           /* NULL unless it is redirected */
  gg_attributes attributes;
  bool was_set; /* some of them by the program, and not as the effect of another change */
  GG_VECTOR(gg_cursor) cursors;
} gg_node;

/* A name in the view, and what is behind it. */
typedef struct gg_entry {
  gg_path view, path;
  gg_node *node;      /* its own, or NULL */
  bool is_redirected; /* it, or a folder above it */
  bool is_moved;      /* `path` is a real one, at another name */
} gg_entry;

extern gg_node gg_view_root;

static inline bool gg_view_is_plain(void) { return !gg_view_root.children.count; }

/* Neither looks at the disk, so no part of a path may be a link. */
int gg_view_locate(const char *view, gg_entry *out);
int gg_view_descend(gg_entry *entry, const char *name);

/* The name in the view of a path that the kernel gave. */
int gg_view_name_of(const char *path, gg_path out);

/* Whether some name is redirected to a real path at or below this one. */
bool gg_view_depends_on(const char *path);

/* What would be behind a name if it were not redirected itself. */
int gg_view_beneath(const char *view, gg_path out);

gg_node *gg_node_child(const gg_node *folder, const char *name);
gg_node *gg_node_obtain(const char *view);
void gg_node_redirect(gg_node *node, const char *path);

/* The path of a slot that has never been used. */
void gg_view_new_slot(gg_path out);

/* Drops all that is known at and below a name, and hides what lies beneath it. */
void gg_view_vacate(const char *view);

/* Gives `to` the children and attributes of `from`, in place of its own. */
void gg_view_move_contents(gg_node *from, const char *to);

/* Whether the folder holds nothing that the program can see. */
bool gg_view_is_empty(const gg_entry *folder);

typedef void gg_visitor(const gg_entry *entry, const struct stat *status, void *context);
void gg_view_each(const gg_entry *folder, gg_visitor *visit, void *context);

#endif
