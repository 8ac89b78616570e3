#include "random/random.h"

#define DECLARE(set) extern const gg_random_loops gg_random_loops_##set;
GG_INSTRUCTION_SETS(DECLARE)

const gg_random_loops *gg_random_loops_in_use(void) {
#define ROW(set) &gg_random_loops_##set,
  static const gg_random_loops *const sets[] = {GG_INSTRUCTION_SETS(ROW)};
  return sets[gg_loops.index];
}
