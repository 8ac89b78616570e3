/* Following a path through the view, as the kernel would through the real tree. */
#ifndef GG_OVERLAY_RESOLVE_H
#define GG_OVERLAY_RESOLVE_H

#include "view.h"

typedef enum gg_last_link {
  GG_FOLLOW,
  GG_STAY, /* unless a slash follows it */
  GG_NAME  /* never: the name itself is to be made or removed */
} gg_last_link;

typedef struct gg_found {
  gg_entry entry;
  struct stat status; /* if it exists */
  bool exists;
  bool took_detour; /* the kernel, given the same text, would arrive elsewhere */
  bool ends_in_slash;
  int dots;         /* 1 or 2, if it ends in "." or ".." */
  bool is_nameless; /* reached through a descriptor, and not under `entry.view` */
  bool is_granted;  /* by a descriptor that is open for writing already, or of no file on a disk */
} gg_found;

/* Only the last part of the path may be missing. `out->took_detour` is set on failure too. */
int gg_resolve(pid_t thread, int folder, const char *text, gg_last_link last, gg_found *out);

/* What the kernel has for a descriptor, or with AT_FDCWD for the working folder. */
int gg_descriptor_path(pid_t thread, int descriptor, gg_path out);

#endif
