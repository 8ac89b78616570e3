/* The stage: a private folder that takes what the program may not write in place. Each file or
 * folder at its top is a slot, named by its number. */
#ifndef GG_OVERLAY_STAGE_H
#define GG_OVERLAY_STAGE_H

#include "support.h"

extern gg_path gg_stage;

/* Makes the stage in `folder`, and removes those that killed runs have left there. It is in use for
 * as long as the descriptor that is returned stays open. */
int gg_stage_create(const char *folder);

/* These work on whole trees, follow no link, and keep holes, modes and times. */
int gg_copy_tree(const char *from, const char *to);
void gg_remove_tree(const char *path);

/* rename(), from one file system to another too. */
int gg_move_tree(const char *from, const char *to);

/* Calls `visit` for each name in a folder, until it returns anything but 0. Returns that. */
int gg_each_name(const char *folder, int (*visit)(const char *name, void *context), void *context);

#endif
