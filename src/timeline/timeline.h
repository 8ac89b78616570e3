/* What the rest of the core tells the timeline and a dry run. Everything here needs the lock. */
#ifndef GG_TIMELINE_H
#define GG_TIMELINE_H

#include "ghostgpu_measuring.h"
#include "memory/memory.h"

/* ---- events.c ---- */

extern unsigned gg_recording; /* GG_RECORD_* */
uint64_t gg_timeline_now(void);

/* A stream, or with a negative device the host. */
typedef struct gg_track {
  int device;
  uintptr_t stream;
} gg_track;

/* Returns a number for gg_timeline_finish, or 0 if events are not recorded. */
uint64_t gg_timeline_begin(gg_track track, const char *name, gg_launch_options options,
                           bool skipped);
void gg_timeline_finish(uint64_t number);
void gg_timeline_wait(gg_track awaited, gg_track waiting);
void gg_timeline_race(const char *text);

/* ---- ranges.c ---- */

gg_status gg_ranges_start(void);
gg_status gg_ranges_take(gg_timeline *timeline);

/* ---- usage.c ---- */

/* With `sign` 1 for a block that has been allocated, and -1 for one that is being freed. */
void gg_usage_count(gg_allocation *block, int sign);
void gg_usage_observe(const gg_work *work, gg_work_kind kind);

/* gg_usage_take, with only the margins of the verdicts. */
gg_status gg_usage_copy(int device, gg_usage **out_usage);

/* Memory that cannot be known: a convolution over that many bytes, and an attention call for which
 * the cards in `cards`, a bit for each, would need score matrices of that size, or if it is
 * negative would spare them. */
void gg_usage_convolution(int device, size_t size);
void gg_usage_attention(int device, uint32_t cards, int64_t size, bool is_saved);

/* ---- dry.c ---- */

#define GG_DRY_LIMIT GG_MIB

/* gg_dry_judge, for work that is being launched. */
unsigned gg_dry_launch(const gg_work *work);

#endif
