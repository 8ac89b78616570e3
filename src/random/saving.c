/* Saving and restoring a generator during a capture, as checkpointing does. There PyTorch counts
 * offsets from the start of each replay. Recorded work draws only when it is replayed, so a saved
 * offset is a mark: the number of a slot that each replay fills. */
#include "ghostgpu_internal.h"
#include "random/random.h"

#define FIRST_MARK ((uint64_t)1 << 62)

static GG_VECTOR(uint64_t) marks;

typedef struct step {
  gg_drawer drawer;
  uint64_t offset;
} step;

static uint64_t *slot_of(uint64_t offset) {
  const uint64_t index = (offset - FIRST_MARK) / 4;
  return offset >= FIRST_MARK && offset % 4 == 0 && index < marks.count ? &marks.items[index]
                                                                        : NULL;
}

static uint64_t resolve(uint64_t offset) { return slot_of(offset) ? *slot_of(offset) : offset; }

static gg_status run_save(void *context) {
  const step *job = context;
  GG_LOCKED;
  *slot_of(job->offset) = gg_generator_progress(job->drawer.generator);
  return GG_OK;
}

static gg_status run_restore(void *context) {
  const step *job = context;
  GG_LOCKED;
  gg_generator_seek(job->drawer.generator, resolve(job->offset));
  return GG_OK;
}

static gg_status record(gg_stream *stream, gg_generator *generator, const char *name,
                        gg_status (*run)(void *), uint64_t offset) {
  step job = {.offset = offset};
  return gg_submit_draw((gg_target){stream}, &(gg_uses){0}, name, run, generator, &job.drawer,
                        sizeof job);
}

static gg_status new_mark(uint64_t *out_mark) {
  GG_LOCKED;
  if (!GG_RESERVE(marks, marks.count + 1)) return gg_fail_host("a generator's saved state");
  marks.items[marks.count] = 0;
  *out_mark = FIRST_MARK + 4 * marks.count++;
  return GG_OK;
}

gg_status gg_generator_save(gg_generator *generator, gg_stream *stream,
                            gg_generator_state *out_state) {
  GG_TRY(gg_generator_check(generator));
  *out_state = gg_generator_take(generator, 0);
  if (!gg_stream_is_capturing(stream)) return GG_OK;
  GG_TRY(new_mark(&out_state->offset));
  return record(stream, generator, "get_rng_state", run_save, out_state->offset);
}

gg_status gg_generator_reseed(gg_generator *generator, gg_stream *stream, uint64_t seed) {
  if (!gg_stream_is_capturing(stream))
    return gg_generator_set(generator, (gg_generator_state){seed});
  if (seed == gg_generator_advance(generator, 0).seed) return GG_OK;
  return gg_fail(GG_ERR_STATE,
                 "CUDAGeneratorImpl::set_current_seed can be called during stream capture only if "
                 "new seed is the same as the original seed.");
}

gg_status gg_generator_restore(gg_generator *generator, gg_stream *stream,
                               gg_generator_state state) {
  /* An offset that is out of step gets the usual error. */
  if (!gg_stream_is_capturing(stream) || state.offset % 4) {
    GG_LOCKED;
    return gg_generator_set(generator, (gg_generator_state){state.seed, resolve(state.offset)});
  }
  GG_TRY(gg_generator_reseed(generator, stream, state.seed));
  return record(stream, generator, "set_rng_state", run_restore, state.offset);
}
