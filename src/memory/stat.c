#include "memory/memory.h"

void gg_stat_add(gg_stat *stat, int64_t change) {
  stat->current += change;
  stat->peak = GG_MAX(stat->peak, stat->current);
  if (change > 0)
    stat->allocated += change;
  else
    stat->freed -= change;
}

void gg_stat_reset(gg_stat *stat, gg_reset what) {
  if (what == GG_RESET_PEAK)
    stat->peak = stat->current;
  else
    stat->allocated = stat->freed = 0;
}
