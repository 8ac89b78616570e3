/* The inner loops. Every file in a folder named isa is compiled once for each instruction set,
 * with contraction off so that all of them round alike, and defines one of these tables. */
#ifndef GG_ISA_H
#define GG_ISA_H

#include "kernels/dtypes.h"

#ifndef GG_ISA
#define GG_ISA baseline
#endif
#define GG_PASTE_(a, b) a##_##b
#define GG_PASTE(a, b) GG_PASTE_(a, b)
#define GG_ISA_NAME(name) GG_PASTE(name, GG_ISA)

/* No iteration of the loop that follows depends on another. */
#define GG_SIMD _Pragma("omp simd")

/* Rows of items; both steps are in bytes. */
typedef struct gg_span {
  char *data;
  int64_t step, row_step;
} gg_span;

/* One for each dtype to convert to. */
typedef void gg_converter(const gg_span *out, gg_dtype from, const gg_span *in, int64_t columns,
                          int64_t rows);
typedef struct gg_convert_loops {
  gg_converter *to[GG_OTHER_DTYPE];
} gg_convert_loops;

/* All arrays are dense and of the loop's arithmetic. An input may equal `out`. */
enum { GG_MAX_INPUTS = 4 };
typedef void gg_map_loop(void *out, const void *const *inputs, int64_t count);
typedef struct gg_map_row {
  const char *name;
  size_t inputs;
  gg_map_loop *i64, *f32, *f64; /* NULL where it is not defined */
} gg_map_row;
typedef struct gg_map_loops {
  gg_map_row of[GG_OP_COUNT];
} gg_map_loops;

/* Ways to take an item x into a total. Some use a second number, the pivot. */
typedef enum gg_fold {
  GG_FOLD_SUM,
  GG_FOLD_PROD,
  GG_FOLD_MAX,
  GG_FOLD_MIN,
  GG_FOLD_FIND, /* the least position at which x is the pivot, or NaN */
  GG_FOLD_SUM_ABS,
  GG_FOLD_MAX_ABS,
  GG_FOLD_MIN_ABS,
  GG_FOLD_NONZERO,
  GG_FOLD_SQUARES, /* the sum of (x - pivot)^2 */
  GG_FOLD_POWERS,  /* the sum of |x|^pivot */
  GG_FOLD_COUNT
} gg_fold;

/* Totals and pivots are int64 for integers and float64 for reals. `along` takes `count` items, the
 * first at `position`, into one total; `across` takes one item into each of `count` totals. */
typedef void gg_fold_loop(gg_item *totals, const gg_item *pivots, const void *items, int64_t count,
                          int64_t position);
typedef struct gg_folder {
  gg_fold_loop *along, *across;
  gg_item start;
  gg_fold merge; /* takes one total into another */
} gg_folder;
typedef struct gg_folders {
  gg_folder i64, f32, f64;
} gg_folders;
typedef struct gg_fold_loops {
  gg_folders of[GG_FOLD_COUNT];
} gg_fold_loops;

/* The best first. */
#ifdef GG_HAS_X86_SETS
#define GG_INSTRUCTION_SETS(X) X(avx512) X(avx2) X(baseline)
#else
#define GG_INSTRUCTION_SETS(X) X(baseline)
#endif

typedef struct gg_isa {
  const char *name;
  const gg_convert_loops *convert;
  const gg_map_loops *map;
  const gg_fold_loops *fold;
  size_t index; /* in GG_INSTRUCTION_SETS */
} gg_isa;

/* The set in use, which is chosen when the library is loaded. */
extern __attribute__((visibility("hidden"))) gg_isa gg_loops;

GG_INLINE gg_map_loop *gg_map_loop_of(gg_op op, gg_dtype arithmetic) {
  const gg_map_row *row = &gg_loops.map->of[op];
  return arithmetic == GG_F32 ? row->f32 : arithmetic == GG_F64 ? row->f64 : row->i64;
}

GG_INLINE const gg_folder *gg_folder_of(gg_fold fold, gg_dtype arithmetic) {
  const gg_folders *row = &gg_loops.fold->of[fold];
  return arithmetic == GG_F32 ? &row->f32 : arithmetic == GG_F64 ? &row->f64 : &row->i64;
}

/* Changes the set, while no kernel runs. False if this host or build has no set of that name. */
bool gg_isa_select(const char *name);

#endif
