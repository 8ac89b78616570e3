/* Reductions. The outputs are taken in groups. A group is either one output, whose items are read
 * along the reduced axes, or many neighbours, which take in one position of those axes at a time.
 * Long reductions are cut into pieces by their size alone, so threads do not change a result. */
#include <math.h>

#include "ghostgpu_operators.h"
#include "kernels/tensor.h"

enum { WIDEST = 256, MOST_PIECES = 16 };

typedef struct reduce_job {
  gg_reduction reduction;
  double parameter;
  gg_dtype arithmetic, total_dtype;
  bool across;
  int64_t pieces;
  gg_loop kept;    /* over the output, the input and perhaps the means */
  gg_loop reduced; /* over the input */
} reduce_job;

typedef struct group {
  const reduce_job *job;
  const gg_folder *folder;
  gg_span items; /* at position 0 of the reduced axes */
  int64_t width;
  gg_item pivots[WIDEST], totals[MOST_PIECES][WIDEST];
} group;

static void fold_across(const group *g, const gg_tile *tile, gg_item *totals, gg_buffer *buffer) {
  const gg_dtype dtype = tile->loop->dtypes[0], arithmetic = g->job->arithmetic;
  const gg_span steps = gg_tile_span(tile, 0), dense = gg_dense_span(buffer, arithmetic, g->width);
  const bool in_place = dtype == arithmetic && g->items.step == dense.step;
  int64_t position = tile->position;
  for (int64_t row = 0; row < tile->rows; row++) {
    for (int64_t column = 0; column < tile->columns; column++) {
      gg_span own = {steps.data + row * steps.row_step + column * steps.step, g->items.step};
      if (!in_place) gg_loops.convert->to[arithmetic](&dense, dtype, &own, g->width, 1);
      g->folder->across(totals, g->pivots, in_place ? own.data : dense.data, g->width, position++);
    }
  }
}

static void fold_pieces(void *context, int64_t first, int64_t last) {
  group *g = context;
  const reduce_job *job = g->job;
  const int64_t count = job->reduced.count, share = job->pieces > 1 ? count / job->pieces : 0;
  gg_buffer buffer;
  for (int64_t piece = first; piece < last; piece++) {
    gg_item *totals = g->totals[piece];
    for (int64_t i = 0; i < g->width; i++) totals[i] = g->folder->start;
    gg_tile tile;
    gg_tile_begin(&tile, &job->reduced, piece * share,
                  piece + 1 < job->pieces ? (piece + 1) * share : count);
    tile.data[0] += g->items.data - job->reduced.data[0];
    while (gg_tile_next(&tile, gg_buffer_count(job->arithmetic))) {
      if (job->across)
        fold_across(g, &tile, totals, &buffer);
      else
        g->folder->along(totals, g->pivots, gg_tile_read(&tile, 0, job->arithmetic, &buffer),
                         gg_tile_count(&tile), tile.position);
    }
  }
}

/* Leaves the results in totals[0]. */
static void fold_group(group *g, gg_fold fold) {
  const reduce_job *job = g->job;
  g->folder = gg_folder_of(fold, job->arithmetic);
  gg_parallel(job->pieces, 1, fold_pieces, g);
  for (int64_t piece = 1; piece < job->pieces; piece++)
    gg_folder_of(g->folder->merge, job->total_dtype)
        ->across(g->totals[0], g->pivots, g->totals[piece], g->width, 0);
}

static void fold_norm(group *g, double order) {
  gg_item *totals = g->totals[0];
  gg_fold fold = order == 2           ? GG_FOLD_SQUARES
                 : order == 1         ? GG_FOLD_SUM_ABS
                 : order == 0         ? GG_FOLD_NONZERO
                 : order == INFINITY  ? GG_FOLD_MAX_ABS
                 : order == -INFINITY ? GG_FOLD_MIN_ABS
                                      : GG_FOLD_POWERS;
  for (int64_t i = 0; i < g->width; i++) g->pivots[i].f64 = fold == GG_FOLD_POWERS ? order : 0;
  fold_group(g, fold);
  if (fold != GG_FOLD_SQUARES && fold != GG_FOLD_POWERS) return;
  for (int64_t i = 0; i < g->width; i++) {
    /* A card's float32 sum overflows, and training loops look for that. */
    double sum = g->job->arithmetic == GG_F32 ? (float)totals[i].f64 : totals[i].f64;
    totals[i].f64 = order == 2 ? sqrt(sum) : pow(sum, 1 / order);
  }
}

static void fold_mean(group *g) {
  fold_group(g, GG_FOLD_SUM);
  for (int64_t i = 0; i < g->width; i++) g->totals[0][i].f64 /= (double)g->job->reduced.count;
}

static void pivot_on_totals(group *g) {
  memcpy(g->pivots, g->totals[0], (size_t)g->width * sizeof(gg_item));
}

static void fold_spread(group *g, bool root) {
  gg_item *totals = g->totals[0];
  fold_mean(g);
  pivot_on_totals(g);
  fold_group(g, GG_FOLD_SQUARES);
  double freedom = fmax((double)g->job->reduced.count - g->job->parameter, 0);
  for (int64_t i = 0; i < g->width; i++)
    totals[i].f64 = root ? sqrt(totals[i].f64 / freedom) : totals[i].f64 / freedom;
}

static void reduce_group(group *g) {
  const gg_reduction reduction = g->job->reduction;
  switch (reduction) {
    case GG_REDUCE_SUM: fold_group(g, GG_FOLD_SUM); break;
    case GG_REDUCE_PROD: fold_group(g, GG_FOLD_PROD); break;
    case GG_REDUCE_MAX: fold_group(g, GG_FOLD_MAX); break;
    case GG_REDUCE_MIN: fold_group(g, GG_FOLD_MIN); break;
    case GG_REDUCE_ARGMAX:
    case GG_REDUCE_ARGMIN:
      fold_group(g, reduction == GG_REDUCE_ARGMAX ? GG_FOLD_MAX : GG_FOLD_MIN);
      pivot_on_totals(g);
      fold_group(g, GG_FOLD_FIND);
      break;
    case GG_REDUCE_MEAN: fold_mean(g); break;
    case GG_REDUCE_NORM: fold_norm(g, g->job->parameter); break;
    default: fold_spread(g, reduction == GG_REDUCE_STD);
  }
}

static void reduce_range(void *context, int64_t begin, int64_t end) {
  const reduce_job *job = context;
  const bool has_means = job->kept.operands > 2;
  group g;
  g.job = job;
  g.pivots[0].i64 = 0;
  gg_item results[WIDEST], means[WIDEST];
  gg_tile tile;
  gg_tile_begin(&tile, &job->kept, begin, end);
  while (gg_tile_next(&tile, WIDEST)) {
    const gg_span in = gg_tile_span(&tile, 1);
    g.width = job->across ? tile.columns : 1;
    for (int64_t row = 0; row < tile.rows; row++) {
      for (int64_t column = 0; column < tile.columns; column += g.width) {
        g.items = (gg_span){in.data + row * in.row_step + column * in.step, in.step};
        reduce_group(&g);
        const int64_t at = row * tile.columns + column;
        for (int64_t i = 0; i < g.width; i++) results[at + i] = g.totals[0][i];
        if (has_means) memcpy(means + at, g.pivots, (size_t)g.width * sizeof(gg_item));
      }
    }
    gg_tile_write(&tile, 0, job->total_dtype, results);
    if (has_means) gg_tile_write(&tile, 2, GG_F64, means);
  }
}

static gg_status run_reduce(void *context) {
  const reduce_job *job = context;
  const int64_t outputs = job->kept.count;
  int64_t grain = outputs;
  if (job->pieces == 1 && outputs * job->reduced.count > GG_GRAIN)
    grain = GG_MAX(GG_GRAIN / job->reduced.count, job->across ? 32 : 1);
  gg_parallel(outputs, grain, reduce_range, context);
  return GG_OK;
}

static void choose_strategy(reduce_job *job) {
  enum { SHORT = 8 };
  const gg_axis *kept = &job->kept.axes[0], *reduced = &job->reduced.axes[0];
  job->across =
      kept->size >= SHORT && (kept->steps[1] < reduced->steps[0] || job->reduced.count <= SHORT);
  int64_t width = job->across ? GG_MIN(kept->size, WIDEST) : 1;
  int64_t worth = GG_MIN(job->reduced.count * width / GG_GRAIN, MOST_PIECES);
  job->pieces = worth > 1 && job->kept.count < MOST_PIECES * width ? worth : 1;
}

/* `means` may be NULL. */
static gg_status build_loops(reduce_job *job, const gg_tensor *out, const gg_tensor *in,
                             const gg_tensor *means) {
  int64_t sizes[GG_MAX_RANK];
  job->arithmetic = gg_arithmetic_of(in->dtype);
  job->total_dtype = gg_is_real(in->dtype) ? GG_F64 : GG_I64;
  if (out->rank != in->rank)
    return gg_fail(GG_ERR_INVALID_ARGUMENT, "a reduction's output must have its input's rank");
  for (int i = 0; i < in->rank; i++) {
    if (out->sizes[i] != 1 && out->sizes[i] != in->sizes[i])
      return gg_fail(GG_ERR_INVALID_ARGUMENT, "axis %d is neither kept nor reduced", i);
    sizes[i] = out->sizes[i] == 1 ? in->sizes[i] : 1;
  }
  gg_tensor part = *in;
  part.sizes = out->sizes;
  gg_loop_begin(&job->kept, out->rank, out->sizes);
  GG_TRY(gg_loop_add(&job->kept, out));
  GG_TRY(gg_loop_add(&job->kept, &part));
  if (means) GG_TRY(gg_loop_add(&job->kept, means));
  gg_loop_sort(&job->kept, 1);
  gg_loop_finish(&job->kept);
  part.sizes = sizes;
  bool has_positions = job->reduction == GG_REDUCE_ARGMAX || job->reduction == GG_REDUCE_ARGMIN;
  return gg_loop_over(&job->reduced, has_positions ? GG_ROW_MAJOR : GG_MEMORY_ORDER,
                      (const gg_tensor *[]){&part}, 1);
}

gg_status gg_reduce(gg_target target, gg_reduction reduction, const gg_tensor *out,
                    const gg_tensor *in, double parameter) {
  gg_uses uses;
  reduce_job job;
  if ((unsigned)reduction >= GG_REDUCTION_COUNT)
    return gg_fail(GG_ERR_INVALID_ARGUMENT, "%d is not a reduction", (int)reduction);
  GG_TRY(gg_use_output(&uses, out, 0));
  GG_TRY(gg_use_tensor(&uses, in, GG_READ));
  if (reduction >= GG_REDUCE_MEAN) GG_TRY(gg_check_real(in, "this reduction"));
  job.reduction = reduction;
  job.parameter = parameter;
  GG_TRY(build_loops(&job, out, in, NULL));
  bool picks = (reduction >= GG_REDUCE_MAX && reduction <= GG_REDUCE_ARGMIN) ||
               (reduction == GG_REDUCE_NORM && isinf(parameter));
  if (picks && !job.reduced.count)
    return gg_fail(GG_ERR_INVALID_ARGUMENT, "there is no largest or least of no items");
  choose_strategy(&job);
  return gg_submit(target, &uses, "gg_reduce", run_reduce, &job);
}

gg_status gg_host_moments(const gg_tensor *means, const gg_tensor *variances, const gg_tensor *in) {
  reduce_job job;
  job.reduction = GG_REDUCE_VAR;
  job.parameter = 0;
  GG_TRY(gg_check_real(in, "a variance"));
  GG_TRY(build_loops(&job, variances, in, means));
  choose_strategy(&job);
  return run_reduce(&job);
}
