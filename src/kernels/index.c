/* Gathers and scatters. The loop has the index's shape. It stays at position 0 on the chosen axis
 * of the indexed tensor, and each index moves from there. */
#include <stdatomic.h>

#include "kernels/tensor.h"

enum { INDEX, INDEXED, PLAIN }; /* the loop's operands */

typedef struct index_job {
  bool scatters, has_scalar;
  gg_item scalar;
  int64_t size, step; /* of the chosen axis */
  gg_loop loop;
} index_job;

typedef struct index_run {
  index_job *job;
  atomic_llong stray; /* an index that is out of range, else 0 */
  atomic_bool failed;
} index_run;

/* Returns how many indices were in range, stopping at the first that is not. */
GG_INLINE int64_t move_items(const index_job *job, const int64_t *indices, gg_span indexed,
                             gg_span plain, int64_t count, size_t item_size) {
  const int64_t size = job->size, step = job->step;
  const bool scatters = job->scatters;
  for (int64_t i = 0; i < count; i++) {
    if ((uint64_t)indices[i] >= (uint64_t)size) return i;
    char *chosen = indexed.data + i * indexed.step + indices[i] * step;
    char *own = plain.data + i * plain.step;
    memcpy(scatters ? chosen : own, scatters ? own : chosen, item_size);
  }
  return count;
}

static int64_t move_row(const index_job *job, const int64_t *indices, gg_span indexed,
                        gg_span plain, int64_t count) {
  switch (gg_item_size(job->loop.dtypes[INDEXED])) {
    case 1: return move_items(job, indices, indexed, plain, count, 1);
    case 2: return move_items(job, indices, indexed, plain, count, 2);
    case 4: return move_items(job, indices, indexed, plain, count, 4);
    default: return move_items(job, indices, indexed, plain, count, 8);
  }
}

/* For a row whose items all have the same index. */
static int64_t move_slice(const index_job *job, int64_t index, gg_span indexed, gg_span plain,
                          int64_t count) {
  if ((uint64_t)index >= (uint64_t)job->size) return 0;
  const gg_dtype dtype = job->loop.dtypes[INDEXED];
  indexed.data += index * job->step;
  gg_loops.convert->to[dtype](job->scatters ? &indexed : &plain, dtype,
                              job->scatters ? &plain : &indexed, count, 1);
  return count;
}

static void index_range(void *context, int64_t begin, int64_t end) {
  index_run *run = context;
  index_job *job = run->job;
  const bool in_slices = !job->loop.axes[0].steps[INDEX];
  gg_buffer buffer;
  gg_tile tile;
  gg_tile_begin(&tile, &job->loop, begin, end);
  while (gg_tile_next(&tile, in_slices ? end - begin : gg_buffer_count(GG_I64))) {
    gg_span index = gg_tile_span(&tile, INDEX), indexed = gg_tile_span(&tile, INDEXED);
    gg_span plain = job->has_scalar ? (gg_span){(char *)&job->scalar} : gg_tile_span(&tile, PLAIN);
    const int64_t *indices = in_slices ? buffer.i64 : gg_tile_read(&tile, INDEX, GG_I64, &buffer);
    for (int64_t row = 0; row < tile.rows; row++) {
      if (in_slices) gg_convert_array(GG_I64, &buffer, job->loop.dtypes[INDEX], index.data, 1);
      int64_t moved = in_slices ? move_slice(job, *indices, indexed, plain, tile.columns)
                                : move_row(job, indices, indexed, plain, tile.columns);
      if (moved < tile.columns) {
        run->stray = indices[moved];
        run->failed = true;
        return;
      }
      if (!in_slices) indices += tile.columns;
      index.data += index.row_step;
      indexed.data += indexed.row_step;
      plain.data += plain.row_step;
    }
  }
}

static gg_status run_index(void *context) {
  index_job *job = context;
  index_run run = {.job = job};
  /* A scatter stays on one thread, so that the later of two writes wins. */
  gg_parallel(job->loop.count, job->scatters ? INT64_MAX : GG_GRAIN, index_range, &run);
  if (!run.failed) return GG_OK;
  return gg_fail(GG_ERR_DEVICE_ASSERT, "index %lld is out of bounds for a dimension of size %lld",
                 (long long)run.stray, (long long)job->size);
}

/* Adds the corner of `tensor` that has the index's shape, or one slice of it on `axis`. */
static gg_status add_corner(gg_loop *loop, const gg_tensor *tensor, const gg_tensor *index,
                            int axis, int64_t *out_sizes) {
  if (tensor->rank != index->rank)
    return gg_fail(GG_ERR_INVALID_ARGUMENT, "the index has rank %d, not %d", index->rank,
                   tensor->rank);
  for (int i = 0; i < index->rank; i++) {
    out_sizes[i] = i == axis ? 1 : index->sizes[i];
    if (i != axis && index->sizes[i] > tensor->sizes[i])
      return gg_fail(GG_ERR_INVALID_ARGUMENT, "the index is too long on axis %d", i);
  }
  gg_tensor corner = *tensor;
  corner.sizes = out_sizes;
  return gg_loop_add(loop, &corner);
}

/* `plain` is NULL for a scalar. */
static gg_status plan(index_job *job, const gg_tensor *indexed, int axis, const gg_tensor *index,
                      const gg_tensor *plain) {
  if (index->dtype != GG_I64 && index->dtype != GG_I32)
    return gg_fail(GG_ERR_UNSUPPORTED, "indices must be GG_I64 or GG_I32");
  if (plain && plain->dtype != indexed->dtype)
    return gg_fail(GG_ERR_UNSUPPORTED, "the source and the output must share a dtype");
  GG_TRY(gg_check_axis(indexed, axis));
  int64_t sizes[GG_MAX_RANK];
  job->has_scalar = !plain;
  job->size = indexed->sizes[axis];
  job->step = indexed->strides[axis] * gg_item_size(indexed->dtype);
  gg_loop_begin(&job->loop, index->rank, index->sizes);
  GG_TRY(gg_loop_add(&job->loop, index));
  GG_TRY(add_corner(&job->loop, indexed, index, axis, sizes));
  if (plain) GG_TRY(add_corner(&job->loop, plain, index, -1, sizes));
  if (!job->scatters) gg_loop_sort(&job->loop, PLAIN);
  gg_loop_finish(&job->loop);
  return GG_OK;
}

static gg_status use_gathered(gg_uses *uses, const gg_tensor *out, const gg_tensor *source,
                              const gg_tensor *index) {
  GG_TRY(gg_use_output(uses, out, 0));
  GG_TRY(gg_use_tensor(uses, source, GG_READ | GG_INDEXED));
  return gg_use_tensor(uses, index, GG_READ);
}

gg_status gg_gather(gg_target target, const gg_tensor *out, const gg_tensor *source, int axis,
                    const gg_tensor *index) {
  gg_uses uses;
  index_job job;
  job.scatters = false;
  GG_TRY(use_gathered(&uses, out, source, index));
  GG_TRY(gg_check_same_shape(out, index));
  GG_TRY(plan(&job, source, axis, index, out));
  return gg_submit(target, &uses, "gg_gather", run_index, &job);
}

gg_status gg_index_select(gg_target target, const gg_tensor *out, const gg_tensor *source, int axis,
                          const gg_tensor *index) {
  gg_uses uses;
  index_job job;
  job.scatters = false;
  GG_TRY(use_gathered(&uses, out, source, index));
  GG_TRY(gg_check_axis(source, axis));
  if (index->rank != 1) return gg_fail(GG_ERR_INVALID_ARGUMENT, "the index must have rank 1");
  int64_t sizes[GG_MAX_RANK], strides[GG_MAX_RANK];
  for (int i = 0; i < source->rank; i++) {
    sizes[i] = i == axis ? index->sizes[0] : source->sizes[i];
    strides[i] = i == axis ? index->strides[0] : 0;
  }
  const gg_tensor spread = {index->data, index->dtype, source->rank, sizes, strides};
  GG_TRY(gg_check_same_shape(out, &spread));
  GG_TRY(plan(&job, source, axis, &spread, out));
  return gg_submit(target, &uses, "gg_index_select", run_index, &job);
}

gg_status gg_scatter(gg_target target, const gg_tensor *out, gg_operand source, int axis,
                     const gg_tensor *index) {
  gg_uses uses;
  index_job job;
  job.scatters = true;
  GG_TRY(gg_use_output(&uses, out, GG_INDEXED));
  GG_TRY(gg_use_tensor(&uses, index, GG_READ));
  if (source.tensor) GG_TRY(gg_use_tensor(&uses, source.tensor, GG_READ));
  GG_TRY(plan(&job, out, axis, index, source.tensor));
  if (source.tensor) /* only its corner is read */
    uses.accesses[uses.count - 1].sizes = index->sizes;
  else
    job.scalar = gg_item_of(source.scalar, out->dtype);
  return gg_submit(target, &uses, "gg_scatter", run_index, &job);
}
