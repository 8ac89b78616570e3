/* Which new files and folders a later run must not find. A wrong yes costs a line in the list of
 * what was held back, and a wrong no leaves a bad checkpoint, so doubt says yes. */
#ifndef GG_OVERLAY_CHECKPOINTS_H
#define GG_OVERLAY_CHECKPOINTS_H

#include "view.h"

typedef enum gg_ending { GG_SUCCEEDED, GG_FAILED, GG_KILLED } gg_ending;

bool gg_is_checkpoint(const gg_entry *entry, const struct stat *status, gg_ending ending);

/* Whether it only makes sense beside one, as a file that names the latest does. */
bool gg_points_to_checkpoint(const gg_entry *entry, const struct stat *status);

/* For a file that was written in place, where only a clear case counts. */
bool gg_has_skipped_weights(const char *path);

#endif
