/* Element-wise operators. */
#include "kernels/tensor.h"

typedef struct map_job {
  gg_map_loop *apply;
  gg_dtype arithmetic;
  size_t count;
  int operands[GG_MAX_INPUTS]; /* each input's place in the loop; 0 for a scalar */
  gg_item scalars[GG_MAX_INPUTS];
  int64_t grain;
  gg_loop loop;
} map_job;

static void map_range(void *context, int64_t begin, int64_t end) {
  const map_job *job = context;
  gg_buffer result, buffers[GG_MAX_INPUTS];
  const void *inputs[GG_MAX_INPUTS];
  const int64_t most = GG_MIN(end - begin, gg_buffer_count(job->arithmetic));
  for (size_t k = 0; k < job->count; k++) {
    inputs[k] = &buffers[k];
    if (!job->operands[k]) gg_repeat(job->arithmetic, &buffers[k], &job->scalars[k], most);
  }
  gg_tile tile;
  gg_tile_begin(&tile, &job->loop, begin, end);
  while (gg_tile_next(&tile, most)) {
    for (size_t k = 0; k < job->count; k++)
      if (job->operands[k])
        inputs[k] = gg_tile_read(&tile, job->operands[k], job->arithmetic, &buffers[k]);
    void *out = gg_tile_output(&tile, 0, job->arithmetic, &result);
    job->apply(out, inputs, gg_tile_count(&tile));
    gg_tile_write(&tile, 0, job->arithmetic, out);
  }
}

static gg_status run_map(void *context) {
  const map_job *job = context;
  gg_parallel(job->loop.count, job->grain, map_range, context);
  return GG_OK;
}

static bool is_costly(gg_op op) { return op >= GG_EXP && op <= GG_GELU_GRADIENT && op != GG_DIV; }

static gg_status choose_loop(gg_op op, gg_dtype dtype, size_t count, map_job *job) {
  if ((unsigned)op >= GG_OP_COUNT)
    return gg_fail(GG_ERR_INVALID_ARGUMENT, "%d is not an operator", (int)op);
  const gg_map_row *row = &gg_loops.map->of[op];
  if (count != row->inputs)
    return gg_fail(GG_ERR_INVALID_ARGUMENT, "%s takes %zu inputs, not %zu", row->name, row->inputs,
                   count);
  job->count = count;
  job->grain = is_costly(op) ? GG_GRAIN / 8 : GG_GRAIN;
  job->arithmetic = gg_arithmetic_of(dtype);
  job->apply = gg_map_loop_of(op, job->arithmetic);
  if (job->apply && (unsigned)dtype < GG_OTHER_DTYPE) return GG_OK;
  return gg_fail(GG_ERR_UNSUPPORTED, "%s is not defined for dtype %d", row->name, (int)dtype);
}

gg_status gg_map(gg_target target, gg_op op, gg_dtype dtype, const gg_tensor *out,
                 const gg_operand *inputs, size_t count) {
  GG_REQUIRE(inputs);
  map_job job;
  gg_uses uses;
  GG_TRY(choose_loop(op, dtype, count, &job));
  GG_TRY(gg_use_output(&uses, out, 0));
  gg_loop_begin(&job.loop, out->rank, out->sizes);
  GG_TRY(gg_loop_add(&job.loop, out));
  for (size_t k = 0; k < count; k++) {
    job.operands[k] = inputs[k].tensor ? job.loop.operands : 0;
    if (inputs[k].tensor) {
      GG_TRY(gg_use_tensor(&uses, inputs[k].tensor, GG_READ | GG_MAY_ALIAS));
      GG_TRY(gg_loop_add(&job.loop, inputs[k].tensor));
    } else {
      job.scalars[k] = gg_item_of(inputs[k].scalar, job.arithmetic);
    }
  }
  gg_loop_sort(&job.loop, 0);
  gg_loop_finish(&job.loop);
  return gg_submit(target, &uses, gg_loops.map->of[op].name, run_map, &job);
}
