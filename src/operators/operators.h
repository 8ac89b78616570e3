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

/* Holds the copy that tensor.contiguous() would make, if it would make one. */
int gg_hold_contiguous(gg_booking *booking, const gg_value *tensor);

/* ---- Tensor arguments ---- */

int64_t gg_extent(const gg_value *tensor, int dim); /* negative counts from the end */
size_t gg_items(const gg_value *tensor);
size_t gg_bytes(const gg_value *tensor);
bool gg_is_contiguous(const gg_value *tensor);
bool gg_is_channels_last(const gg_value *tensor);
bool gg_is_half(const gg_value *tensor);

/* ---- blas.c ---- */

void gg_use_blas(gg_booking *booking, gg_blas library);

#endif
