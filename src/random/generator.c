#include "base/handles.h"
#include "ghostgpu_internal.h"
#include "random/random.h"
#include "stream/stream.h"

struct gg_generator {
  gg_handle handle;
  int64_t references; /* the callers' */
  gg_generator_state state;
  uint64_t replay, origin; /* the latest replay that used it, and its offset when that began */
  uint64_t round;          /* of gg_generators_kept, when a capture last drew from it */
};

static gg_handle_table generators = {"generator", sizeof(gg_generator)};
static gg_spare_handles spare;

gg_status gg_generator_check(const gg_generator *generator) {
  GG_LOCKED;
  return gg_handle_check(&generators, generator);
}

gg_status gg_generator_create(uint64_t seed, gg_generator **out_generator) {
  GG_REQUIRE(out_generator);
  *out_generator = NULL;
  GG_LOCKED;
  void *made;
  GG_TRY(gg_handle_open(&generators, &spare, &made));
  gg_generator *generator = *out_generator = made;
  generator->references = 1;
  generator->state.seed = seed;
  return GG_OK;
}

static uint64_t current_round = 1;
static int kept_in_round;

int gg_generators_kept(void) {
  GG_LOCKED;
  const int count = kept_in_round;
  current_round++, kept_in_round = 0;
  return count;
}

void gg_generator_keep(gg_generator *generator) {
  GG_LOCKED;
  generator->handle.uses++;
  kept_in_round += generator->round != current_round;
  generator->round = current_round;
}

void gg_generator_drop(gg_generator *generator) {
  GG_LOCKED;
  gg_handle_drop(&spare, &generator->handle);
}

void gg_generator_retain(gg_generator *generator) {
  GG_LOCKED;
  if (gg_handle_is_usable(&generators, generator, __func__)) generator->references++;
}

void gg_generator_release(gg_generator *generator) {
  GG_LOCKED;
  if (!generator || !gg_handle_is_usable(&generators, generator, __func__)) return;
  if (--generator->references) return;
  gg_handle_revoke(&generators, &generator->handle);
  gg_generator_drop(generator);
}

gg_status gg_generator_set(gg_generator *generator, gg_generator_state state) {
  GG_LOCKED;
  GG_TRY(gg_generator_check(generator));
  if (state.offset % 4) return gg_fail(GG_ERR_INVALID_ARGUMENT, "offset must be a multiple of 4");
  generator->state = state;
  return GG_OK;
}

static void note_origin(gg_generator *generator) {
  if (generator->replay == gg_replay_count()) return;
  generator->replay = gg_replay_count();
  generator->origin = generator->state.offset;
}

uint64_t gg_generator_progress(gg_generator *generator) {
  GG_LOCKED;
  note_origin(generator);
  return generator->state.offset - generator->origin;
}

void gg_generator_seek(gg_generator *generator, uint64_t progress) {
  GG_LOCKED;
  note_origin(generator);
  generator->state.offset = generator->origin + progress;
}

gg_generator_state gg_generator_take(gg_generator *generator, uint64_t words) {
  GG_LOCKED;
  note_origin(generator);
  gg_generator_state before = generator->state;
  generator->state.offset += (words + 3) / 4 * 4;
  return before;
}

gg_generator_state gg_generator_advance(gg_generator *generator, uint64_t words) {
  GG_LOCKED;
  if (!gg_handle_is_usable(&generators, generator, __func__)) return (gg_generator_state){0};
  return gg_generator_take(generator, words);
}
