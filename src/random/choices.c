/* Weighted draws with replacement: a GPU thread for each sample, which looks its first uniform
 * number up among the running shares of its row. */
#include <math.h>
#include <stdatomic.h>

#include "ghostgpu_internal.h"
#include "random/random.h"

/* A card's grid has this many rows; further ones go round again, with the threads' next call. */
enum { GRID_ROWS = 65535, THREADS_IN_BLOCK = 128 };

typedef struct choices_job {
  gg_drawer drawer;
  gg_span out, weights;
  gg_dtype dtype;
  int64_t rows, samples, columns;
} choices_job;

typedef struct choices_run {
  const choices_job *job;
  gg_generator_state state;
  atomic_int status;
} choices_run;

/* Turns weights into running shares, rounded as the card's would be. Returns the last column with
 * any weight, or -1 if the weights are no distribution. */
static int64_t accumulate(double *weights, int64_t columns, gg_dtype dtype) {
  double total = 0, running = 0;
  int64_t last = -1;
  for (int64_t i = 0; i < columns; i++) {
    if (!(weights[i] >= 0)) return -1;
    if (weights[i] > 0) last = i;
    total += weights[i];
  }
  if (last < 0 || isinf(total)) return -1;
  for (int64_t i = 0; i < columns; i++) {
    running += weights[i];
    weights[i] = dtype == GG_F64 ? running / total : (float)(running / total);
  }
  return last;
}

static int64_t first_to_reach(const double *shares, int64_t last, double wanted) {
  int64_t first = 0;
  while (first < last) {
    int64_t middle = first + (last - first) / 2;
    if (shares[middle] < wanted)
      first = middle + 1;
    else
      last = middle;
  }
  return first;
}

static bool choose_in_row(const choices_run *run, int64_t row, double *shares) {
  const choices_job *job = run->job;
  gg_span own = job->weights, dense = gg_dense_span(shares, GG_F64, job->columns);
  own.data += row * own.row_step;
  gg_loops.convert->to[GG_F64](&dense, job->dtype, &own, job->columns, 1);
  const int64_t last = accumulate(shares, job->columns, job->dtype);
  if (last < 0) return false;
  const uint64_t thread =
      (uint64_t)(row % GRID_ROWS) * gg_round_up((size_t)job->samples, THREADS_IN_BLOCK);
  for (int64_t i = 0; i < job->samples; i++) {
    uint32_t word = gg_philox_word(run->state, thread + (uint64_t)i, (uint64_t)row / GRID_ROWS * 4);
    *(int64_t *)(job->out.data + row * job->out.row_step + i * job->out.step) =
        first_to_reach(shares, last, (float)word * 0x1p-32f + 0x1p-33f);
  }
  return true;
}

static void choose_in_rows(void *context, int64_t begin, int64_t end) {
  choices_run *run = context;
  double *shares = gg_host_calloc((size_t)run->job->columns + 1, sizeof *shares);
  if (!shares) run->status = GG_ERR_HOST_MEMORY;
  for (int64_t row = begin; shares && row < end; row++)
    if (!choose_in_row(run, row, shares)) run->status = GG_ERR_DEVICE_ASSERT;
  gg_host_free(shares);
}

static gg_status run_choices(void *context) {
  const choices_job *job = context;
  const uint64_t rounds = (uint64_t)(job->rows + GRID_ROWS - 1) / GRID_ROWS;
  choices_run run = {job, gg_generator_take(job->drawer.generator, 4 * rounds)};
  gg_parallel(job->rows, GG_GRAIN / (job->columns + 16 * job->samples) + 1, choose_in_rows, &run);
  if (run.status == GG_OK) return GG_OK;
  if (run.status == GG_ERR_HOST_MEMORY) return gg_fail_host("a row of weights");
  return gg_fail(GG_ERR_DEVICE_ASSERT,
                 "invalid multinomial distribution (a probability is negative, infinite or NaN, "
                 "or their sum is 0)");
}

static gg_span span_of(const gg_tensor *matrix) {
  const int64_t size = gg_item_size(matrix->dtype);
  return (gg_span){gg_data_of(matrix), matrix->strides[1] * size, matrix->strides[0] * size};
}

gg_status gg_random_choices(gg_target target, gg_generator *generator, const gg_tensor *out,
                            const gg_tensor *weights) {
  gg_uses uses;
  GG_TRY(gg_use_output(&uses, out, 0));
  GG_TRY(gg_use_tensor(&uses, weights, GG_READ));
  if (out->dtype != GG_I64) return gg_fail(GG_ERR_UNSUPPORTED, "choices must be GG_I64");
  if (out->rank != 2 || weights->rank != 2 || out->sizes[0] != weights->sizes[0])
    return gg_fail(GG_ERR_INVALID_ARGUMENT, "choices need two matrices with as many rows");
  choices_job job = {.out = span_of(out),
                     .weights = span_of(weights),
                     .dtype = weights->dtype,
                     .rows = out->sizes[0],
                     .samples = out->sizes[1],
                     .columns = weights->sizes[1]};
  return gg_submit_draw(target, &uses, "gg_random_choices", run_choices, generator, &job.drawer,
                        sizeof job);
}
