/* A card permutes by sorting on random keys, and then shuffling each run of equal ones. */
#include <math.h>

#include "ghostgpu_internal.h"
#include "random/random.h"

typedef struct permutation_job {
  gg_drawer drawer;
  gg_loop loop;
} permutation_job;

typedef struct keyed {
  uint64_t *keys;
  int32_t *items;
} keyed;

int gg_permutation_key_bits(int64_t count) {
  double n = (double)count;
  return (int)fmin(64, ceil(log2(n - (6 * n * n + 1) / (12 * log(0.9)))));
}

/* The card's keys have 32 or 64 bits, and their size decides how a long tensor is split. */
static void draw_keys(const gg_drawer *drawer, int bits, keyed pairs, int64_t count) {
  const bool is_long = bits > 32;
  const int64_t stride = 1;
  const gg_tensor keys = {is_long ? (void *)pairs.keys : pairs.items, is_long ? GG_I64 : GG_I32, 1,
                          &count, &stride};
  const gg_recipe recipe =
      is_long ? gg_integer_recipe(INT64_MIN, UINT64_MAX) : gg_integer_recipe(INT32_MIN, UINT32_MAX);
  gg_loop loop;
  if (gg_loop_over(&loop, GG_ROW_MAJOR, (const gg_tensor *[]){&keys}, 1) == GG_OK)
    gg_draw_into(drawer, &recipe, &loop);
  for (int64_t i = 0; i < count; i++) {
    pairs.keys[i] =
        (is_long ? pairs.keys[i] : (uint64_t)pairs.items[i]) & UINT64_MAX >> (64 - bits);
    pairs.items[i] = (int32_t)i;
  }
}

/* Stable, from the lowest digit up. Returns whichever of the two holds the result. */
static keyed sort(keyed from, keyed to, int64_t count, int bits) {
  enum { MOST_BITS = 11 };
  const int digit = count < 1 << MOST_BITS ? 6 : MOST_BITS, digits = 1 << digit;
  for (int shift = 0; shift < bits; shift += digit) {
    int32_t starts[(1 << MOST_BITS) + 1];
    memset(starts, 0, sizeof *starts * (size_t)(digits + 1));
    for (int64_t i = 0; i < count; i++) starts[(from.keys[i] >> shift & (digits - 1)) + 1]++;
    for (int i = 1; i < digits; i++) starts[i] += starts[i - 1];
    for (int64_t i = 0; i < count; i++) {
      int32_t at = starts[from.keys[i] >> shift & (digits - 1)]++;
      to.keys[at] = from.keys[i];
      to.items[at] = from.items[i];
    }
    const keyed sorted = to;
    to = from;
    from = sorted;
  }
  return from;
}

/* The thread at the start of each run shuffles it, from the end down. */
static void shuffle_ties(gg_generator_state state, keyed sorted, int64_t count) {
  for (int64_t start = 0, length; start < count; start += length) {
    length = 1;
    while (start + length < count && sorted.keys[start + length] == sorted.keys[start]) length++;
    int32_t *run = sorted.items + start;
    for (int64_t i = length - 1; i > 0; i--) {
      int64_t other = gg_philox_word(state, (uint64_t)start, (uint64_t)(length - 1 - i)) % (i + 1);
      const int32_t moved = run[i];
      run[i] = run[other];
      run[other] = moved;
    }
  }
}

static gg_status run_permutation(void *context) {
  const permutation_job *job = context;
  const int64_t count = job->loop.count;
  const int bits = gg_permutation_key_bits(count);
  void *scratch;
  GG_TRY(gg_scratch_alloc(2 * (size_t)count * (sizeof(uint64_t) + sizeof(int32_t)), &scratch));
  uint64_t *keys = scratch;
  int32_t *items = (int32_t *)(keys + 2 * count);
  draw_keys(&job->drawer, bits, (keyed){keys, items}, count);
  keyed sorted = sort((keyed){keys, items}, (keyed){keys + count, items + count}, count, bits);
  shuffle_ties(gg_generator_take(job->drawer.generator, (uint64_t)count), sorted, count);
  gg_loop_write(&job->loop, 0, GG_I32, sorted.items, count);
  gg_scratch_free(scratch);
  return GG_OK;
}

gg_status gg_random_permutation(gg_target target, gg_generator *generator, const gg_tensor *out) {
  gg_uses uses;
  permutation_job job;
  GG_TRY(gg_use_output(&uses, out, 0));
  if (out->rank != 1 || out->sizes[0] > INT32_MAX)
    return gg_fail(GG_ERR_INVALID_ARGUMENT, "a permutation needs rank 1 and fewer than 2^31 items");
  GG_TRY(gg_loop_over(&job.loop, GG_ROW_MAJOR, &out, 1));
  return gg_submit_draw(target, &uses, "gg_random_permutation", run_permutation, generator,
                        &job.drawer, sizeof job);
}
