/* Kernels without an input: each item follows from its position. */
#include <math.h>

#include "kernels/tensor.h"

typedef struct fill_job {
  gg_item value;
  int64_t diagonal, diagonal_step; /* the items to set to 1 afterwards, and the bytes between */
  gg_loop loop;
} fill_job;

static void fill_range(void *context, int64_t begin, int64_t end) {
  fill_job *job = context;
  const gg_dtype dtype = job->loop.dtypes[0];
  gg_tile tile;
  gg_tile_begin(&tile, &job->loop, begin, end);
  while (gg_tile_next(&tile, end - begin)) {
    gg_span out = gg_tile_span(&tile, 0), in = {(char *)&job->value};
    gg_loops.convert->to[dtype](&out, dtype, &in, tile.columns, tile.rows);
  }
}

static gg_status run_fill(void *context) {
  const fill_job *job = context;
  gg_parallel(job->loop.count, GG_GRAIN, fill_range, context);
  if (!job->diagonal) return GG_OK;
  char one = 1;
  gg_span out = {job->loop.data[0], job->diagonal_step}, in = {&one};
  gg_loops.convert->to[job->loop.dtypes[0]](&out, GG_BOOL, &in, job->diagonal, 1);
  return GG_OK;
}

gg_status gg_fill(gg_target target, const gg_tensor *out, gg_scalar value) {
  gg_uses uses;
  fill_job job;
  GG_TRY(gg_use_output(&uses, out, GG_MAY_REPEAT));
  /* A repeated item is written once. */
  int64_t sizes[GG_MAX_RANK];
  for (int i = 0; i < out->rank; i++)
    sizes[i] = out->strides[i] ? out->sizes[i] : GG_MIN(out->sizes[i], 1);
  const gg_tensor distinct = {out->data, out->dtype, out->rank, sizes, out->strides};
  uses.accesses[0].sizes = sizes;
  GG_TRY(gg_loop_over(&job.loop, GG_MEMORY_ORDER, (const gg_tensor *[]){&distinct}, 1));
  job.value = gg_item_of(value, out->dtype);
  job.diagonal = 0;
  return gg_submit(target, &uses, "gg_fill", run_fill, &job);
}

gg_status gg_eye(gg_target target, const gg_tensor *out) {
  gg_uses uses;
  fill_job job;
  GG_TRY(gg_use_output(&uses, out, 0));
  if (out->rank != 2) return gg_fail(GG_ERR_INVALID_ARGUMENT, "gg_eye needs a matrix");
  GG_TRY(gg_loop_over(&job.loop, GG_MEMORY_ORDER, &out, 1));
  job.value = (gg_item){0};
  job.diagonal = GG_MIN(out->sizes[0], out->sizes[1]);
  job.diagonal_step = (out->strides[0] + out->strides[1]) * gg_item_size(out->dtype);
  return gg_submit(target, &uses, "gg_eye", run_fill, &job);
}

/* Items before `turn` count up from `first`, and the others down from `last`, so both ends are
 * exact. A card does this in the tensor's own arithmetic. */
typedef struct range_job {
  gg_dtype arithmetic;
  gg_item first, step, last, base;
  int64_t turn;
  bool is_power;
  gg_loop loop;
} range_job;

#define COUNT_REALS(field, type, suffix)                                                     \
  for (int64_t i = 0, at = position; i < count; i++, at++) {                                 \
    type x = at < job->turn ? fma##suffix(job->step.field, (type)at, job->first.field)       \
                            : fma##suffix(job->step.field, (type)(at + 1 - job->loop.count), \
                                          job->last.field);                                  \
    out->field[i] = job->is_power ? pow##suffix(job->base.field, x) : x;                     \
  }

static void count_from(const range_job *job, int64_t position, int64_t count, gg_buffer *out) {
  if (job->arithmetic == GG_F32) {
    COUNT_REALS(f32, float, f)
  } else if (job->arithmetic == GG_F64) {
    COUNT_REALS(f64, double, )
  } else {
    uint64_t first = (uint64_t)job->first.i64, step = (uint64_t)job->step.i64;
    for (int64_t i = 0; i < count; i++)
      out->i64[i] = (int64_t)(first + (uint64_t)(position + i) * step);
  }
}

static void range_range(void *context, int64_t begin, int64_t end) {
  const range_job *job = context;
  gg_buffer values;
  gg_tile tile;
  gg_tile_begin(&tile, &job->loop, begin, end);
  while (gg_tile_next(&tile, gg_buffer_count(job->arithmetic))) {
    count_from(job, tile.position, gg_tile_count(&tile), &values);
    gg_tile_write(&tile, 0, job->arithmetic, &values);
  }
}

static gg_status run_range(void *context) {
  gg_parallel(((range_job *)context)->loop.count, GG_GRAIN / 4, range_range, context);
  return GG_OK;
}

gg_status gg_arange(gg_target target, const gg_tensor *out, gg_scalar start, gg_scalar step) {
  gg_uses uses;
  range_job job;
  GG_TRY(gg_use_output(&uses, out, 0));
  GG_TRY(gg_loop_over(&job.loop, GG_ROW_MAJOR, &out, 1));
  job.arithmetic = gg_arithmetic_of(out->dtype);
  job.first = gg_item_of(start, job.arithmetic);
  job.step = gg_item_of(step, job.arithmetic);
  job.turn = job.loop.count;
  job.is_power = false;
  return gg_submit(target, &uses, "gg_arange", run_range, &job);
}

static gg_status space_evenly(gg_target target, const char *kernel, const gg_tensor *out,
                              double start, double end, const double *base) {
  gg_uses uses;
  range_job job;
  GG_TRY(gg_use_output(&uses, out, 0));
  GG_TRY(gg_loop_over(&job.loop, GG_ROW_MAJOR, &out, 1));
  job.arithmetic = gg_is_real(out->dtype) ? gg_arithmetic_of(out->dtype) : GG_F64;
  job.first = gg_item_of((gg_scalar){.real = start}, job.arithmetic);
  job.last = gg_item_of((gg_scalar){.real = end}, job.arithmetic);
  job.base = gg_item_of((gg_scalar){.real = base ? *base : 0}, job.arithmetic);
  job.is_power = base != NULL;
  job.turn = GG_MAX(job.loop.count / 2, 1);
  int64_t gaps = job.loop.count - 1;
  if (job.arithmetic == GG_F32)
    job.step.f32 = gaps > 0 ? (job.last.f32 - job.first.f32) / (float)gaps : 0;
  else
    job.step.f64 = gaps > 0 ? (end - start) / (double)gaps : 0;
  return gg_submit(target, &uses, kernel, run_range, &job);
}

gg_status gg_linspace(gg_target target, const gg_tensor *out, double start, double end) {
  return space_evenly(target, "gg_linspace", out, start, end, NULL);
}

gg_status gg_logspace(gg_target target, const gg_tensor *out, double start, double end,
                      double base) {
  return space_evenly(target, "gg_logspace", out, start, end, &base);
}
