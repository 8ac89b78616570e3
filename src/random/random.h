/* How a card draws: each GPU thread has a Philox stream of its own, and each call to it gives four
 * words. A recipe turns those into values, and a grid says which items they belong to. */
#ifndef GG_RANDOM_H
#define GG_RANDOM_H

#include "kernels/tensor.h"

enum { GG_BLOCK = 256 }; /* threads in a block, on the card and here */

typedef struct gg_words {
  _Alignas(64) uint32_t of[4][GG_BLOCK];
} gg_words;

/* A row for each value of a call, a column for each thread. */
typedef union gg_values {
  _Alignas(64) float f32[4][GG_BLOCK];
  double f64[4][GG_BLOCK];
  int64_t i64[4][GG_BLOCK];
} gg_values;

/* Kinds of recipe beside the gg_distributions. */
enum {
  GG_UNIT = GG_DISTRIBUTION_COUNT, /* on (0, 1] */
  GG_FINE_EXPONENTIAL,             /* -ln(1 - u), which keeps small values apart */
  GG_REMAINDERS
};

typedef struct gg_recipe {
  int kind;
  int per_call;        /* 4 values, or 2 that take two words each */
  gg_dtype arithmetic; /* of the values */
  gg_dtype stored;     /* what they will be rounded to */
  double a, b;
  uint64_t low, span;
} gg_recipe;

typedef struct gg_random_loops {
  /* Call number `call` of `count` threads from `thread`, which is a multiple of GG_BLOCK. */
  void (*philox)(gg_words *out, uint64_t seed, uint64_t call, uint64_t thread, int64_t count);
  /* Fills at least the first `rows` rows of `count` columns. */
  void (*cook)(gg_values *out, const gg_recipe *recipe, const gg_words *words, int rows,
               int64_t count);
  /* Puts each thread's `width` float32 values side by side; the fifth starts the second call. */
  void (*interleave)(float *out, const gg_values *calls, int width, int64_t count);
} gg_random_loops;

/* Those of the instruction set that the kernels use. */
const gg_random_loops *gg_random_loops_in_use(void);

/* Takes the values for `count` items from `position` on. Called from several threads at once. */
typedef void gg_taker(void *context, int64_t position, const void *values, int64_t count);

typedef struct gg_grid {
  int64_t items, threads;
  /* With 1, item i belongs to thread i mod threads, and a call's values lie `threads` apart.
   * Otherwise each thread owns that many neighbours in turn, and starts a new call for each lot. */
  int width;
} gg_grid;

/* The threads that a card of `most_threads` starts, and the words that each takes. */
gg_grid gg_grid_for(int64_t items, int64_t most_threads);
uint64_t gg_grid_words(const gg_grid *grid, int per_call);

void gg_draw(gg_generator_state state, const gg_grid *grid, const gg_recipe *recipe, gg_taker *take,
             void *context);

/* Word `index` of one thread's stream. */
uint32_t gg_philox_word(gg_generator_state state, uint64_t thread, uint64_t index);

/* For work, whose generator was checked at its launch, and may be one that only a graph holds. */
gg_status gg_generator_check(const gg_generator *generator);
gg_generator_state gg_generator_take(gg_generator *generator, uint64_t words);
uint64_t gg_generator_progress(gg_generator *generator); /* since the latest replay began */
void gg_generator_seek(gg_generator *generator, uint64_t progress);
void gg_generator_keep(gg_generator *generator);
void gg_generator_drop(gg_generator *generator);

/* The first member of every job that draws. */
typedef struct gg_drawer {
  gg_generator *generator;
  int64_t most_threads;
  size_t job_size;
} gg_drawer;

/* Fills the loop's first operand in the standard grid, and moves the generator. */
void gg_draw_into(const gg_drawer *drawer, const gg_recipe *recipe, const gg_loop *loop);
gg_recipe gg_integer_recipe(int64_t low, uint64_t span);

/* The bits of the keys that a permutation sorts by: enough for all to differ nine times in ten. */
int gg_permutation_key_bits(int64_t count);

/* Completes the drawer and launches its job, unless the first of `uses` is empty. */
gg_status gg_submit_draw(gg_target target, const gg_uses *uses, const char *kernel,
                         gg_status (*run)(void *job), gg_generator *generator, gg_drawer *job,
                         size_t job_size);

#endif
