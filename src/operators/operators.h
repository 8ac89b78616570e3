/* The vocabulary of the memory rules: each replays what one CUDA kernel allocates and frees. */
#ifndef GG_OPERATORS_INTERNAL_H
#define GG_OPERATORS_INTERNAL_H

#include "base/base.h"
#include "ghostgpu_operators.h"

enum { GG_MOST_HELD = 24 };

/* After a failure the functions below do nothing, so a rule needs no checks of its own. */
struct gg_booking {
  const gg_call *call;
  const gg_card *card;
  int release; /* of PyTorch */
  gg_status status;
  void *held[GG_MOST_HELD];
  int held_count;
};

/* The argument at `index`, or GG_NOTHING past the last. */
const gg_value *gg_argument(const gg_call *call, size_t index);

/* Allocates a temporary, which lasts until it is dropped or the rule ends. */
int gg_hold(gg_booking *booking, size_t size);
void gg_drop(gg_booking *booking, int held);

/* Allocates a result. Those that a rule leaves out are allocated when it ends. */
void gg_place(gg_booking *booking, size_t result);
void gg_place_all(gg_booking *booking);

/* Holds the copy that tensor.contiguous(memory_format) would make, if it would make one. */
int gg_hold_packed(gg_booking *booking, const gg_value *tensor, bool channels_last);

/* ---- Tensor arguments ---- */

int64_t gg_extent(const gg_value *tensor, int dim); /* negative counts from the end */
size_t gg_items(const gg_value *tensor);
size_t gg_bytes(const gg_value *tensor);
bool gg_is_packed(const gg_value *tensor, bool channels_last);
static inline bool gg_is_contiguous(const gg_value *tensor) { return gg_is_packed(tensor, false); }
bool gg_is_in_order(const gg_value *tensor); /* its strides fall, as a contiguous one's do */
bool gg_suggests_channels_last(const gg_value *tensor);
size_t gg_accumulator(const gg_value *tensor); /* the size of the type that it is summed in */
bool gg_is_half(const gg_value *tensor);

/* ---- blas.c ---- */

void gg_use_blas(gg_booking *booking, gg_blas library);

#endif
