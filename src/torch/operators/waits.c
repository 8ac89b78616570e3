/* Calls whose CUDA kernels make the host wait. tests/reference/hidden_waits.py checks them. */
#include <math.h>

#include "torch/allocator/cache.h"
#include "torch/operators/rules.h"

bool gg_waits_if_any(const gg_call *call) { return gg_items(gg_argument(call, 0)); }

/* A boolean index is turned into positions, whose number the host must learn. A mask with a single
 * CPU value is a fill. */
bool gg_waits_put(const gg_call *call) {
  const gg_value *indices = gg_argument(call, 1), *value = gg_argument(call, 2);
  size_t masks = 0, given = 0;
  for (size_t i = 0; i < indices->count; i++) {
    const gg_value *index = &indices->tensors[i];
    given += index->kind == GG_TENSOR;
    masks += index->kind == GG_TENSOR && !index->on_host && index->tensor.dtype <= GG_U8;
  }
  return masks && !(given == 1 && value->on_host && !gg_argument(call, 3)->number);
}

/* The value is read with item(). */
bool gg_waits_fill(const gg_call *call) {
  const gg_value *value = gg_argument(call, call->argument_count - 1);
  return value->kind == GG_TENSOR && !value->on_host;
}

/* Unless it is told not to, it checks the lengths on the host. */
bool gg_waits_segments(const gg_call *call) { return !gg_argument(call, 6)->number; }

bool gg_waits_repeat(const gg_call *call) { return gg_argument(call, 1)->kind == GG_NOTHING; }

/* Without bounds, it reads the least and the largest item. */
bool gg_waits_histogram(const gg_call *call) {
  return gg_waits_if_any(call) && gg_argument(call, 2)->number == gg_argument(call, 3)->number;
}

/* The host checks a sorter's indices. */
bool gg_waits_search(const gg_call *call) { return gg_items(gg_argument(call, 5)); }

/* Many candidates are sorted, after their duplicates are counted and dropped. */
bool gg_waits_membership(const gg_call *call) {
  const size_t items = gg_items(gg_argument(call, 0)), candidates = gg_items(gg_argument(call, 1));
  const bool sorts = items && candidates >= (size_t)(10 * pow((double)items, 0.145));
  return sorts && (!gg_argument(call, 2)->number || gg_torch_version() < 216);
}

/* The host chooses a polynomial by the matrices' norms. */
bool gg_waits_exponential(const gg_call *call) {
  return gg_waits_if_any(call) && gg_extent(gg_argument(call, 0), -1) > 1;
}
