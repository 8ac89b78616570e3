#include "base/base.h"

struct gg_generator {
  int references;
  gg_generator_state state;
};

gg_status gg_generator_create(uint64_t seed, gg_generator **out_generator) {
  GG_REQUIRE(out_generator);
  *out_generator = gg_host_calloc(1, sizeof **out_generator);
  if (!*out_generator) return gg_fail_host("a generator");
  **out_generator = (gg_generator){.references = 1, .state = {.seed = seed}};
  return GG_OK;
}

void gg_generator_retain(gg_generator *generator) {
  GG_LOCKED;
  generator->references++;
}

void gg_generator_release(gg_generator *generator) {
  GG_LOCKED;
  if (generator && --generator->references == 0) gg_host_free(generator);
}

gg_status gg_generator_set(gg_generator *generator, gg_generator_state state) {
  GG_REQUIRE(generator);
  if (state.offset % 4) return gg_fail(GG_ERR_INVALID_ARGUMENT, "offset must be a multiple of 4");
  GG_LOCKED;
  generator->state = state;
  return GG_OK;
}

gg_generator_state gg_generator_advance(gg_generator *generator, uint64_t words) {
  GG_LOCKED;
  gg_generator_state before = generator->state;
  generator->state.offset += (words + 3) / 4 * 4;
  return before;
}
