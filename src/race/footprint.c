#include "race/footprint.h"

#include <string.h>

enum { MAX_TERMS = 64, MAX_STEPS = 1 << 16 };

/* stride * x, for any x from 0 to `most`. */
typedef struct term {
  size_t stride, most;
} term;

/* Keeps the terms sorted by rising stride, and those of one stride added up. */
static void add_term(term *terms, int *count, term added) {
  if (!added.most || !added.stride || *count == MAX_TERMS) return;
  int at = 0;
  while (at < *count && terms[at].stride < added.stride) at++;
  if (at < *count && terms[at].stride == added.stride) {
    terms[at].most += added.most;
    return;
  }
  for (int i = (*count)++; i > at; i--) terms[i] = terms[i - 1];
  terms[at] = added;
}

__attribute__((noinline)) static bool add_axes(const gg_access *access, gg_footprint *out) {
  term terms[MAX_TERMS];
  int count = 0, rank = 0;
  for (int i = 0; i < access->rank; i++) {
    if (!access->sizes[i]) return false;
    add_term(terms, &count,
             (term){(size_t)access->strides[i] * access->item_size, (size_t)access->sizes[i] - 1});
  }
  for (int i = 0; i < count; i++) {
    term next = terms[i];
    if (!rank && next.stride <= out->run) {
      out->run += next.stride * next.most;
    } else if (rank && next.stride == out->axes[rank - 1].stride * out->axes[rank - 1].count) {
      out->axes[rank - 1].count *= next.most + 1;
    } else if (rank < GG_FOOTPRINT_RANK) {
      out->axes[rank].count = next.most + 1;
      out->axes[rank++].stride = next.stride;
    }
  }
  out->end = out->begin + out->run;
  for (int i = 0; i < rank; i++) out->end += (out->axes[i].count - 1) * out->axes[i].stride;
  return out->run > 0;
}

bool gg_footprint_of(const gg_access *access, gg_footprint *out) {
  /* Field by field: to clear the whole, compilers use an instruction that is slow to start. */
  out->begin = (uintptr_t)access->address;
  out->run = access->item_size;
  memset(out->axes, 0, sizeof out->axes);
  size_t items = 1;
  for (int i = access->rank; i--; items *= (size_t)access->sizes[i])
    if ((size_t)access->strides[i] != items && access->sizes[i] != 1) return add_axes(access, out);
  /* Most accesses are row-major, and so are one run. */
  out->run *= items;
  out->end = out->begin + out->run;
  return out->run > 0;
}

static size_t gcd(size_t a, size_t b) {
  while (b) {
    size_t rest = a % b;
    a = b;
    b = rest;
  }
  return a;
}

/* Whether the terms can add up to something from target - slack to target. Gives up, with false,
 * when `steps` run out. */
static bool reaches(const term *terms, int count, size_t target, size_t slack, long *steps) {
  if (target <= slack) return true;
  if (!count) return false;
  const term top = terms[count - 1];
  size_t rest = slack, divisor = top.stride;
  for (int i = 0; i < count - 1; i++) {
    rest += terms[i].stride * terms[i].most;
    divisor = gcd(divisor, terms[i].stride);
  }
  if (target % divisor > slack) return false;
  size_t least = target > rest ? (target - rest + top.stride - 1) / top.stride : 0;
  for (size_t x = least; x <= GG_MIN(top.most, target / top.stride) && --*steps > 0; x++)
    if (reaches(terms, count - 1, target - x * top.stride, slack, steps)) return true;
  return false;
}

/* A byte of `a`, counted up from its first, is a byte of `b`, counted down from its last, when the
 * two offsets add up to the distance between those ends. */
bool gg_footprints_meet(const gg_footprint *a, const gg_footprint *b) {
  if (a->end <= b->begin || b->end <= a->begin) return false;
  term terms[MAX_TERMS];
  int count = 0;
  for (int i = 0; i < GG_FOOTPRINT_RANK; i++) {
    add_term(terms, &count, (term){a->axes[i].stride, a->axes[i].count - 1});
    add_term(terms, &count, (term){b->axes[i].stride, b->axes[i].count - 1});
  }
  long steps = MAX_STEPS;
  return reaches(terms, count, b->end - 1 - a->begin, a->run + b->run - 2, &steps);
}
