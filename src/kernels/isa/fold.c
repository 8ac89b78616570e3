/* The inner loops of reductions. */
#include <math.h>

#include "kernels/isa.h"

/* Fixed, so that the order of a sum does not depend on the width of the host's vectors. */
enum { LANES = 16 };

/* Each of these merges a term into a total, and has a start that changes nothing. */
#define SUM(total, term) ((total) + (term))
#define PROD(total, term) ((total) * (term))
#define MAX(total, term) ((((total) < (term)) | ((term) != (term))) ? (term) : (total))
#define MIN(total, term) ((((term) < (total)) | ((term) != (term))) ? (term) : (total))
#define SUM_START(most, least) 0
#define PROD_START(most, least) 1
#define MAX_START(most, least) least
#define MIN_START(most, least) most

/* X(fold, arithmetics, merge, the term for the item x at position `at`) */
#define FOLDS(X)                                                   \
  X(SUM, ANY, SUM, x)                                              \
  X(PROD, ANY, PROD, x)                                            \
  X(MAX, ANY, MAX, x)                                              \
  X(MIN, ANY, MIN, x)                                              \
  X(FIND, ANY, MIN, ((x == pivot) | (x != x)) ? at : (T)INT64_MAX) \
  X(SUM_ABS, REAL, SUM, fabs(x))                                   \
  X(MAX_ABS, REAL, MAX, fabs(x))                                   \
  X(MIN_ABS, REAL, MIN, fabs(x))                                   \
  X(NONZERO, REAL, SUM, x != 0 ? 1. : 0.)                          \
  X(SQUARES, REAL, SUM, (x - pivot) * (x - pivot))                 \
  X(POWERS, REAL, SUM, pow(fabs(x), pivot))

#define LOOPS(name, item, type, field, start, merge, expression)                                   \
  GG_INLINE type name##_take(type total, type x, type pivot, type at) {                            \
    typedef type T;                                                                                \
    (void)pivot, (void)at;                                                                         \
    const T term = expression;                                                                     \
    return merge(total, term);                                                                     \
  }                                                                                                \
  static void name##_across(gg_item *totals, const gg_item *pivots, const void *items,             \
                            int64_t count, int64_t position) {                                     \
    GG_SIMD                                                                                        \
    for (int64_t i = 0; i < count; i++)                                                            \
      totals[i].field =                                                                            \
          name##_take(totals[i].field, ((const item *)items)[i], pivots[i].field, (type)position); \
  }                                                                                                \
  static void name##_along(gg_item *totals, const gg_item *pivots, const void *items,              \
                           int64_t count, int64_t position) {                                      \
    const item *xs = items;                                                                        \
    type total = totals->field, pivot = pivots->field, lanes[LANES];                               \
    int64_t i = 0;                                                                                 \
    if (count >= 2 * LANES) {                                                                      \
      for (int k = 0; k < LANES; k++) lanes[k] = start;                                            \
      for (; i + LANES <= count; i += LANES) {                                                     \
        GG_SIMD                                                                                    \
        for (int k = 0; k < LANES; k++)                                                            \
          lanes[k] = name##_take(lanes[k], xs[i + k], pivot, (type)(position + i) + k);            \
      }                                                                                            \
      for (int k = 0; k < LANES / 4; k++) {                                                        \
        type low = merge(lanes[k], lanes[k + 4]), high = merge(lanes[k + 8], lanes[k + 12]);       \
        low = merge(low, high);                                                                    \
        total = merge(total, low);                                                                 \
      }                                                                                            \
    }                                                                                              \
    for (; i < count; i++) total = name##_take(total, xs[i], pivot, (type)(position + i));         \
    totals->field = total;                                                                         \
  }

#define INTEGER_START(merge) merge##_START(INT64_MAX, INT64_MIN)
#define REAL_START(merge) merge##_START(INFINITY, -INFINITY)

#define DEFINE_REAL(name, merge, term)                                  \
  LOOPS(name##_f32, float, double, f64, REAL_START(merge), merge, term) \
  LOOPS(name##_f64, double, double, f64, REAL_START(merge), merge, term)
#define DEFINE_ANY(name, merge, term) \
  DEFINE_REAL(name, merge, term)      \
  LOOPS(name##_i64, int64_t, int64_t, i64, INTEGER_START(merge), merge, term)
#define DEFINE(fold, arithmetics, merge, term) DEFINE_##arithmetics(fold_##fold, merge, term)
FOLDS(DEFINE)

#define FOLDER(name, start, merge) {name##_along, name##_across, {start}, GG_FOLD_##merge}
#define SLOTS_REAL(name, merge)                               \
  .f32 = FOLDER(name##_f32, .f64 = REAL_START(merge), merge), \
  .f64 = FOLDER(name##_f64, .f64 = REAL_START(merge), merge)
#define SLOTS_ANY(name, merge) \
  SLOTS_REAL(name, merge), .i64 = FOLDER(name##_i64, .i64 = INTEGER_START(merge), merge)
#define ROW(fold, arithmetics, merge, term) \
  [GG_FOLD_##fold] = {SLOTS_##arithmetics(fold_##fold, merge)},
const gg_fold_loops GG_ISA_NAME(gg_fold_loops) = {{FOLDS(ROW)}};
