/* What the program's own ghostgpu tells the overlay.
 *
 * A note is a call of removexattr() with a name such as "ghostgpu.skipped". No file can have an
 * attribute of that name, so without an overlay the call fails and does nothing. */
#ifndef GG_OVERLAY_NOTES_H
#define GG_OVERLAY_NOTES_H

#include "support.h"

#define GG_NOTE_PREFIX "ghostgpu."

typedef enum gg_milestone {
  GG_PRESENT, /* only asks whether there is an overlay */
  GG_SKIPPED, /* some work has been */
  GG_EXPOSED, /* an unreal array has reached code that might write it */
  GG_STEPPED, /* an optimizer has */
  GG_MILESTONES
} gg_milestone;

bool gg_has_reached(gg_milestone milestone);

/* Whether a file's time may be from after the first such note. */
bool gg_is_since(gg_milestone milestone, struct timespec time);

/* The notes "unreal" and "real" are about the file, and say what PyTorch has saved in it. A
 * sparse file is one in which the overlay has left holes. */
typedef enum gg_mark { GG_UNMARKED, GG_UNREAL, GG_REAL, GG_SPARSE } gg_mark;

gg_mark gg_mark_of(const struct stat *status);
void gg_mark_file(const char *path, const struct stat *status, gg_mark mark);
void gg_each_doubtful_file(void (*visit)(const char *path, gg_mark mark)); /* all but the real */

#endif
