/* Draws that meet an input item by item: dropout, and trials with a chance for each item. Both use
 * float32 numbers whatever the dtype. */
#include <stdatomic.h>

#include "random/random.h"
#include "random/version.h"

enum { FIRST_TO_STEP_PAST_WIDE_DROPOUT = 216 };
enum { OUT, IN, MASK }; /* the loop's operands */

typedef struct mask_job {
  gg_drawer drawer;
  gg_dtype arithmetic;
  int width;
  double keep;
  gg_loop loop;
} mask_job;

typedef struct mask_run {
  gg_buffer scales;
  const mask_job *job;
  void (*apply)(struct mask_run *run, const gg_tile *tile, const void *in, const void *drawn);
  atomic_bool failed;
} mask_run;

static void take_draws(void *context, int64_t position, const void *values, int64_t count) {
  mask_run *run = context;
  const gg_dtype arithmetic = run->job->arithmetic;
  gg_buffer in, widened;
  gg_tile tile;
  gg_tile_begin(&tile, &run->job->loop, position, position + count);
  while (gg_tile_next(&tile, gg_buffer_count(arithmetic))) {
    const void *drawn = (const float *)values + (tile.position - position);
    if (arithmetic == GG_F64) {
      gg_convert_array(GG_F64, &widened, GG_F32, drawn, gg_tile_count(&tile));
      drawn = &widened;
    }
    run->apply(run, &tile, gg_tile_read(&tile, IN, arithmetic, &in), drawn);
  }
}

static void map_into_output(const mask_run *run, const gg_tile *tile, gg_op op,
                            const void *const *inputs) {
  const gg_dtype arithmetic = run->job->arithmetic;
  gg_buffer buffer;
  void *out = gg_tile_output(tile, OUT, arithmetic, &buffer);
  gg_map_loop_of(op, arithmetic)(out, inputs, gg_tile_count(tile));
  gg_tile_write(tile, OUT, arithmetic, out);
}

static void drop(mask_run *run, const gg_tile *tile, const void *in, const void *kept) {
  map_into_output(run, tile, GG_MUL_SCALED, (const void *[]){in, kept, &run->scales});
  gg_tile_write(tile, MASK, run->job->arithmetic, kept);
}

static gg_status run_dropout(void *context) {
  const mask_job *job = context;
  mask_run run = {.job = job, .apply = drop};
  const double keep = job->arithmetic == GG_F32 ? (float)job->keep : job->keep;
  const gg_item scale = gg_item_of((gg_scalar){.real = 1 / keep}, job->arithmetic);
  gg_repeat(job->arithmetic, &run.scales, &scale, gg_buffer_count(job->arithmetic));

  /* A float32 draw is below `keep` exactly when it is below the next float32 up from there. */
  float limit = (float)keep;
  if (limit < keep) limit = gg_float_of(gg_bits_of(limit) + 1);
  const gg_recipe recipe = {.kind = GG_BERNOULLI, .per_call = 4, .arithmetic = GG_F32, .a = limit};
  gg_grid grid = gg_grid_for(job->loop.count, job->drawer.most_threads);
  grid.width = job->width;
  /* Older releases step as if a thread took four words at a time, also when it takes eight. */
  const bool steps_wide = job->width == 8 && gg_torch_version() >= FIRST_TO_STEP_PAST_WIDE_DROPOUT;
  const uint64_t words = steps_wide ? 2 * gg_grid_words(&grid, 8) : gg_grid_words(&grid, 4);
  gg_draw(gg_generator_take(job->drawer.generator, words), &grid, &recipe, take_draws, &run);
  return GG_OK;
}

/* The neighbours that a thread loads at once: up to 16 aligned bytes of dense tensors. */
static int vector_width(const gg_loop *loop) {
  const int64_t size = gg_item_size(loop->dtypes[IN]);
  if (loop->axes[1].size > 1) return 1;
  for (int k = 0; k < loop->operands; k++)
    if (loop->axes[0].steps[k] != gg_item_size(loop->dtypes[k])) return 1;
  int64_t width = 16 / size;
  while (loop->count % width || (intptr_t)loop->data[IN] % (width * size)) width /= 2;
  return (int)width;
}

gg_status gg_dropout(gg_target target, gg_generator *generator, const gg_tensor *out,
                     const gg_tensor *mask, const gg_tensor *in, double keep) {
  gg_uses uses;
  mask_job job;
  GG_TRY(gg_use_output(&uses, out, 0));
  GG_TRY(gg_use_tensor(&uses, mask, GG_WRITE));
  GG_TRY(gg_use_tensor(&uses, in, GG_READ));
  GG_TRY(gg_check_real(in, "gg_dropout"));
  GG_TRY(gg_check_same_shape(out, in));
  GG_TRY(gg_check_same_shape(mask, in));
  const gg_tensor *tensors[] = {[OUT] = out, [IN] = in, [MASK] = mask};
  GG_TRY(gg_loop_over(&job.loop, GG_MEMORY_ORDER, tensors, 3));
  job.width = vector_width(&job.loop);
  if (job.width == 1) GG_TRY(gg_loop_over(&job.loop, GG_ROW_MAJOR, tensors, 3));
  job.arithmetic = gg_arithmetic_of(in->dtype);
  job.keep = keep;
  return gg_submit_draw(target, &uses, "gg_dropout", run_dropout, generator, &job.drawer,
                        sizeof job);
}

static void try_chances(mask_run *run, const gg_tile *tile, const void *chances,
                        const void *drawn) {
  const bool is_double = run->job->arithmetic == GG_F64;
  bool in_range = true;
  for (int64_t i = 0; i < gg_tile_count(tile); i++) {
    double chance = is_double ? ((const double *)chances)[i] : ((const float *)chances)[i];
    in_range &= (chance >= 0) & (chance <= 1);
  }
  if (!in_range) run->failed = true;
  map_into_output(run, tile, GG_LE, (const void *[]){drawn, chances});
}

/* There is a thread for every four items, so the card does not matter. */
static gg_status run_trials(void *context) {
  enum { WORDS = 12 };
  const mask_job *job = context;
  mask_run run = {.job = job, .apply = try_chances};
  const gg_recipe recipe = {.kind = GG_UNIT, .per_call = 4, .arithmetic = GG_F32};
  gg_grid grid = gg_grid_for(job->loop.count, INT64_MAX);
  grid.width = 4;
  gg_draw(gg_generator_take(job->drawer.generator, WORDS), &grid, &recipe, take_draws, &run);
  return run.failed ? gg_fail(GG_ERR_DEVICE_ASSERT, "a probability is not in [0, 1]") : GG_OK;
}

/* From the outside in, exchanges two axes when no operand's memory order is against it. */
static void order_where_agreed(gg_loop *loop) {
  for (gg_axis *outer = loop->axes + loop->rank; outer-- > loop->axes + 1;) {
    for (gg_axis *inner = outer; outer->size != 1 && inner-- > loop->axes;) {
      int out = GG_COMPARE(inner->steps[OUT], outer->steps[OUT]);
      int in = GG_COMPARE(inner->steps[IN], outer->steps[IN]);
      if (inner->size == 1 || out < 0 || in < 0 || !(out || in)) continue;
      const gg_axis moved = *outer;
      *outer = *inner;
      *inner = moved;
    }
  }
}

gg_status gg_random_trials(gg_target target, gg_generator *generator, const gg_tensor *out,
                           const gg_tensor *chances) {
  gg_uses uses;
  mask_job job;
  GG_TRY(gg_use_output(&uses, out, 0));
  GG_TRY(gg_use_tensor(&uses, chances, GG_READ | GG_MAY_ALIAS));
  GG_TRY(gg_check_real(chances, "gg_random_trials"));
  GG_TRY(gg_check_same_shape(out, chances));
  gg_loop_begin(&job.loop, out->rank, out->sizes);
  GG_TRY(gg_loop_add(&job.loop, out));
  GG_TRY(gg_loop_add(&job.loop, chances));
  order_where_agreed(&job.loop);
  gg_loop_finish(&job.loop);
  job.arithmetic = out->dtype == GG_F64 ? GG_F64 : GG_F32;
  return gg_submit_draw(target, &uses, "gg_random_trials", run_trials, generator, &job.drawer,
                        sizeof job);
}
