/* The one short list with which a run ends. */
#ifndef GG_OVERLAY_REPORT_H
#define GG_OVERLAY_REPORT_H

#include "support.h"

typedef enum gg_outcome {
  GG_HELD_CHANGE,
  GG_HELD_REMOVAL,
  GG_HELD_CREATION,
  GG_HELD_CHECKPOINT,
  GG_WRITTEN_UNREAL,
  GG_OUTCOMES
} gg_outcome;

void gg_report(gg_outcome outcome, const char *path, bool is_folder);
void gg_report_failure(const char *path, int error);

/* Paths below `here` are shown from there. */
void gg_report_print(const char *here);

#endif
