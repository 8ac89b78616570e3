/* Runs a card's grid of threads, a block at a time. */
#include "device/device.h"
#include "memory/memory.h"
#include "random/philox.h"
#include "random/random.h"
#include "stream/stream.h"

static int64_t divide_up(int64_t n, int64_t by) { return (n + by - 1) / by; }

uint32_t gg_philox_word(gg_generator_state state, uint64_t thread, uint64_t index) {
  uint64_t call = state.offset / 4 + index / 4;
  uint32_t x[] = {(uint32_t)call, (uint32_t)(call >> 32), (uint32_t)thread,
                  (uint32_t)(thread >> 32)};
  GG_PHILOX_ROUNDS(uint32_t, uint64_t, GG_PRODUCT, state.seed, x[0], x[1], x[2], x[3])
  return x[index % 4];
}

gg_grid gg_grid_for(int64_t items, int64_t most_threads) {
  return (gg_grid){items, GG_MIN(divide_up(items, GG_BLOCK) * GG_BLOCK, most_threads), 1};
}

uint64_t gg_grid_words(const gg_grid *grid, int per_call) {
  return 4 * (uint64_t)divide_up(grid->items, grid->threads * per_call);
}

typedef struct drawing {
  gg_generator_state state;
  const gg_grid *grid;
  const gg_recipe *recipe;
  gg_taker *take;
  void *context;
} drawing;

static void call_block(const drawing *d, int64_t call, int64_t thread, int rows, int64_t count,
                       gg_values *out) {
  gg_words words;
  gg_random_loops_in_use()->philox(&words, d->state.seed, d->state.offset / 4 + (uint64_t)call,
                                   (uint64_t)thread, count);
  gg_random_loops_in_use()->cook(out, d->recipe, &words, rows, count);
}

static void draw_apart(const drawing *d, int64_t pass, int64_t thread) {
  const int64_t apart = d->grid->threads, first = pass * apart * d->recipe->per_call + thread;
  const int64_t left = d->grid->items - first;
  if (left <= 0) return;
  const int rows = (int)GG_MIN(divide_up(left, apart), d->recipe->per_call);
  gg_values values;
  call_block(d, pass, thread, rows, GG_MIN(left, GG_BLOCK), &values);
  for (int row = 0; row < rows; row++) {
    const void *own = d->recipe->arithmetic == GG_F32 ? (void *)values.f32[row] : values.i64[row];
    d->take(d->context, first + row * apart, own, GG_MIN(left - row * apart, GG_BLOCK));
  }
}

static void draw_neighbours(const drawing *d, int64_t pass, int64_t thread) {
  const int width = d->grid->width, calls = (width + 3) / 4;
  const int64_t first = (pass * d->grid->threads + thread) * width;
  const int64_t items = GG_MIN(d->grid->items - first, GG_BLOCK * width);
  if (items <= 0) return;
  gg_values values[2];
  _Alignas(64) float in_order[8 * GG_BLOCK];
  const int64_t count = divide_up(items, width);
  for (int call = 0; call < calls; call++)
    call_block(d, pass * calls + call, thread, GG_MIN(width, 4), count, &values[call]);
  gg_random_loops_in_use()->interleave(in_order, values, width, count);
  d->take(d->context, first, in_order, items);
}

static void draw_blocks(void *context, int64_t begin, int64_t end) {
  const drawing *d = context;
  const int64_t blocks = d->grid->threads / GG_BLOCK;
  for (int64_t i = begin; i < end; i++)
    (d->grid->width == 1 ? draw_apart : draw_neighbours)(d, i / blocks, i % blocks * GG_BLOCK);
}

void gg_draw(gg_generator_state state, const gg_grid *grid, const gg_recipe *recipe, gg_taker *take,
             void *context) {
  enum { BLOCKS_WORTH_A_THREAD = 8 };
  const int64_t per_pass = grid->threads * (grid->width == 1 ? recipe->per_call : grid->width);
  const int64_t last_threads =
      GG_MIN(divide_up(grid->items % per_pass, grid->width), grid->threads);
  const int64_t blocks = divide_up(grid->items / per_pass * grid->threads + last_threads, GG_BLOCK);
  gg_parallel(blocks, BLOCKS_WORTH_A_THREAD, draw_blocks,
              &(drawing){state, grid, recipe, take, context});
}

typedef struct sink {
  const gg_loop *loop;
  gg_dtype arithmetic;
} sink;

static void store(void *context, int64_t position, const void *values, int64_t count) {
  const sink *to = context;
  gg_loop_write(to->loop, position, to->arithmetic, values, count);
}

/* The axis that spans the most bytes, if the loop is too big for 32-bit offsets; else -1. */
static int axis_to_split(const gg_loop *loop) {
  int widest = 0;
  int64_t most = 0, last = 0;
  for (int i = 0; i < loop->rank; i++) {
    int64_t extent = (loop->axes[i].size - 1) * loop->axes[i].steps[0];
    last += extent;
    if (extent >= most) most = extent, widest = i;
  }
  return last < INT32_MAX ? -1 : widest;
}

/* A card halves a big tensor until the pieces fit, and each takes a step of its own. */
static void draw_pieces(const gg_drawer *drawer, const gg_recipe *recipe, const gg_loop *loop) {
  const int axis = axis_to_split(loop);
  if (axis < 0) {
    const gg_grid grid = gg_grid_for(loop->count, drawer->most_threads);
    gg_draw(gg_generator_take(drawer->generator, gg_grid_words(&grid, recipe->per_call)), &grid,
            recipe, store, &(sink){loop, recipe->arithmetic});
    return;
  }
  const gg_axis *whole = &loop->axes[axis];
  gg_loop half = *loop;
  for (int second = 0; second < 2; second++) {
    half.axes[axis].size = (whole->size + second) / 2;
    half.count = loop->count / whole->size * half.axes[axis].size;
    draw_pieces(drawer, recipe, &half);
    half.data[0] += half.axes[axis].size * whole->steps[0];
  }
}

void gg_draw_into(const gg_drawer *drawer, const gg_recipe *recipe, const gg_loop *loop) {
  if (axis_to_split(loop) >= 0) { /* the whole has taken its step by then, and leaves it unused */
    const gg_grid grid = gg_grid_for(loop->count, drawer->most_threads);
    gg_generator_take(drawer->generator, gg_grid_words(&grid, recipe->per_call));
  }
  draw_pieces(drawer, recipe, loop);
}

static void *keep_job(void *context) {
  const gg_drawer *job = context;
  void *kept = gg_host_calloc(1, job->job_size);
  if (!kept) return NULL;
  gg_generator_keep(job->generator);
  return memcpy(kept, job, job->job_size);
}

static void release_job(void *kept) {
  gg_generator_drop(((gg_drawer *)kept)->generator);
  gg_host_free(kept);
}

static gg_status most_threads_of(gg_stream *stream, int64_t *out_threads) {
  GG_LOCKED;
  GG_TRY(gg_stream_check(stream));
  const gg_card *card = gg_card_of(gg_stream_device(stream));
  *out_threads = card->multiprocessors * (card->threads_per_multiprocessor / GG_BLOCK) * GG_BLOCK;
  return GG_OK;
}

gg_status gg_submit_draw(gg_target target, const gg_uses *uses, const char *kernel,
                         gg_status (*run)(void *job), gg_generator *generator, gg_drawer *job,
                         size_t job_size) {
  GG_TRY(gg_generator_check(generator));
  *job = (gg_drawer){.generator = generator, .job_size = job_size};
  GG_TRY(most_threads_of(target.stream, &job->most_threads));
  if (uses->count && !gg_access_span(&uses->accesses[0])) return GG_OK;
  gg_work work = {
      .name = kernel, .run = run, .context = job, .keep = keep_job, .release = release_job};
  return gg_submit_work(target, uses, &work);
}
