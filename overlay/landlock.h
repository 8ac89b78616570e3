/* Where a process cannot be traced, the kernel can still refuse its writes. */
#ifndef GG_OVERLAY_LANDLOCK_H
#define GG_OVERLAY_LANDLOCK_H

/* Leaves this process and its children only the free areas and the stage, or returns a negative
 * errno. */
int gg_refuse_writes(void);

#endif
