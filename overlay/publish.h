/* The end of a run: new ordinary files take their places, and the rest is held back. */
#ifndef GG_OVERLAY_PUBLISH_H
#define GG_OVERLAY_PUBLISH_H

#include "checkpoints.h"

/* It replaces nothing and leaves the view as it is, so processes that outlive the program can go
 * on, and it can be called again after them. What it holds back goes to report.h. */
void gg_publish(gg_ending ending);

#endif
