/* Tensors of independent draws from one distribution. */
#include <math.h>

#include "random/random.h"
#include "random/version.h"

enum { FIRST_WITH_FINE_EXPONENTIAL = 216 };

typedef struct fill_job {
  gg_drawer drawer;
  gg_recipe recipe;
  gg_loop loop;
} fill_job;

static gg_status run_fill(void *context) {
  const fill_job *job = context;
  gg_draw_into(&job->drawer, &job->recipe, &job->loop);
  return GG_OK;
}

static gg_status fill(gg_target target, const gg_uses *uses, gg_generator *generator,
                      const gg_tensor *out, gg_recipe recipe) {
  fill_job job;
  job.recipe = recipe;
  GG_TRY(gg_loop_over(&job.loop, GG_MEMORY_ORDER, &out, 1));
  return gg_submit_draw(target, uses, "gg_random", run_fill, generator, &job.drawer, sizeof job);
}

static bool in_range(gg_distribution distribution, double a, double b) {
  switch (distribution) {
    case GG_UNIFORM: return a <= b && isfinite(b - a);
    case GG_NORMAL:
    case GG_LOG_NORMAL: return b >= 0;
    case GG_EXPONENTIAL: return a > 0;
    case GG_CAUCHY: return b > 0;
    case GG_GEOMETRIC: return a > 0 && a < 1;
    case GG_BERNOULLI: return a >= 0 && a <= 1;
    default: return false;
  }
}

gg_status gg_random(gg_target target, gg_generator *generator, gg_distribution distribution,
                    const gg_tensor *out, double a, double b) {
  gg_uses uses;
  GG_TRY(gg_use_output(&uses, out, 0));
  if (!in_range(distribution, a, b))
    return gg_fail(GG_ERR_INVALID_ARGUMENT, "there is no distribution %d with parameters %g and %g",
                   (int)distribution, a, b);
  if (distribution < GG_GEOMETRIC) GG_TRY(gg_check_real(out, "a continuous distribution"));
  const bool is_double = out->dtype == GG_F64;
  gg_recipe recipe = {.kind = (int)distribution,
                      .per_call = is_double ? 2 : 4,
                      .arithmetic = is_double ? GG_F64 : GG_F32,
                      .stored = out->dtype,
                      .a = a,
                      .b = b};
  if (distribution == GG_EXPONENTIAL && !is_double &&
      gg_torch_version() >= FIRST_WITH_FINE_EXPONENTIAL)
    recipe.kind = GG_FINE_EXPONENTIAL;
  return fill(target, &uses, generator, out, recipe);
}

/* From a span of 2^28 up, the remainder of one word would be too uneven. */
gg_recipe gg_integer_recipe(int64_t low, uint64_t span) {
  return (gg_recipe){.kind = GG_REMAINDERS,
                     .per_call = span && span < 1 << 28 ? 4 : 2,
                     .arithmetic = GG_I64,
                     .low = (uint64_t)low,
                     .span = span};
}

gg_status gg_random_integers(gg_target target, gg_generator *generator, const gg_tensor *out,
                             int64_t low, uint64_t span) {
  gg_uses uses;
  GG_TRY(gg_use_output(&uses, out, 0));
  return fill(target, &uses, generator, out, gg_integer_recipe(low, span));
}

gg_status gg_random_naturals(gg_target target, gg_generator *generator, const gg_tensor *out) {
  static const int bits[] = {[GG_BOOL] = 1, [GG_U8] = 8,   [GG_I8] = 7,   [GG_I16] = 15,
                             [GG_I32] = 31, [GG_I64] = 63, [GG_F16] = 11, [GG_BF16] = 8,
                             [GG_F32] = 24, [GG_F64] = 53};
  gg_uses uses;
  GG_TRY(gg_use_output(&uses, out, 0));
  gg_recipe recipe =
      gg_integer_recipe(0, ((uint64_t)1 << bits[out->dtype]) + gg_is_real(out->dtype));
  recipe.per_call = gg_item_size(out->dtype) == 8 ? 2 : 4;
  return fill(target, &uses, generator, out, recipe);
}
