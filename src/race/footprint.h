/* The exact bytes of a strided access, and whether two such sets meet. */
#ifndef GG_FOOTPRINT_H
#define GG_FOOTPRINT_H

#include "base/base.h"

enum { GG_FOOTPRINT_RANK = 4 };

/* Runs of `run` bytes, repeated along each axis. Unused axes are zero. */
typedef struct gg_footprint {
  uintptr_t begin, end;
  size_t run;
  struct {
    size_t count, stride;
  } axes[GG_FOOTPRINT_RANK];
} gg_footprint;

/* False if the access is empty. One with more gaps than the axes can describe loses its outermost
 * ones, which may hide a race but cannot invent one. */
bool gg_footprint_of(const gg_access *access, gg_footprint *out);

bool gg_footprints_meet(const gg_footprint *a, const gg_footprint *b);

#endif
