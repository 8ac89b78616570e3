/* What people's names for files say about them. No protection outside temporary folders rests on
 * these. */
#ifndef GG_OVERLAY_NAMES_H
#define GG_OVERLAY_NAMES_H

#include <stdbool.h>

typedef enum gg_name_kind {
  GG_WEIGHTS,       /* model.pt */
  GG_CHECKPOINT,    /* checkpoint-500 */
  GG_NUMBERED,      /* that, epoch=3, step_20 or iter0100 */
  GG_LOG,           /* which someone may be watching */
  GG_RECORD,        /* a log, metrics or results */
  GG_NEVER_WEIGHTS, /* though it is not text */
  GG_LATEST,        /* last.ckpt, or a file that names it */
  GG_COMPANION,     /* says that weights lie beside it, or that the run is done */
  GG_JOURNAL,       /* which a database applies to itself when it is next opened */
  GG_NAME_KINDS
} gg_name_kind;

bool gg_name_is(gg_name_kind kind, const char *name);

#endif
