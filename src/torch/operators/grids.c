/* Calls whose kernels need a larger grid, or more shared memory, than a card has.
 * tests/reference/long_axes.py searches for these, and shape_errors.py checks them. */
#include <inttypes.h>
#include <math.h>

#include "torch/operators/rules.h"

/* The first two axes of `tensor`, before `inner` others, are the second and third of a grid. */
static gg_status check_planes(const gg_value *tensor, int inner) {
  for (int dim = -inner - 2; dim < -inner && gg_items(tensor); dim++)
    if (gg_extent(tensor, dim) > GG_MOST_BLOCKS)
      return gg_fail(GG_ERR_GRID,
                     "the kernel needs %" PRId64
                     " blocks for its batch or its channels, and a "
                     "grid has at most %d there. Call it on parts of the tensor",
                     gg_extent(tensor, dim), GG_MOST_BLOCKS);
  return GG_OK;
}

gg_status gg_check_image_grid(const gg_call *call) { return check_planes(gg_argument(call, 0), 2); }

gg_status gg_check_volume_grid(const gg_call *call) {
  return check_planes(gg_argument(call, 0), 3);
}

gg_status gg_check_reflection_grid(const gg_call *call) {
  return gg_torch_version() > 211 ? GG_OK : check_planes(gg_argument(call, 0), 1);
}

/* Large batches are cut up. In later releases, many heads are too. */
gg_status gg_check_efficient_grid(const gg_call *call) {
  const gg_value *query = gg_argument(call, 0);
  if (gg_torch_version() > 211) return GG_OK;
  if (gg_extent(query, 0) > GG_MOST_BLOCKS && gg_argument(call, 5)->number > 0)
    return gg_fail(GG_ERR_STATE,
                   "Efficient attention cannot produce valid seed and offset outputs when the "
                   "batch size exceeds (65535).");
  return gg_extent(query, 1) > GG_MOST_BLOCKS ? check_planes(query, 2) : GG_OK;
}

/* A block keeps the filter's weights for 32 columns and a row, and a buffer for each column. */
static gg_status check_filter(const gg_call *call, float radius) {
  const gg_value *input = gg_argument(call, 0), *sizes = gg_argument(call, 1);
  if (sizes->count != 2 || input->tensor.rank != 4 || !gg_items(input)) return GG_OK;
  const int64_t corner = gg_argument(call, 2)->number != 0;
  size_t taps[2];
  for (int i = 0; i < 2; i++) {
    const double given = gg_argument(call, 3 + (size_t)i)->number;
    const float from = (float)(gg_extent(input, 2 + i) - corner),
                to = (float)(sizes->integers[i] - corner),
                scale = to <= 0                ? 0
                        : given > 0 && !corner ? (float)(1 / given)
                                               : from / to;
    taps[i] = 2 * (size_t)ceilf(radius * fmaxf(scale, 1)) + 1;
  }
  const size_t needed = (33 * taps[0] + 32 * taps[1]) * input->item_size, limit = 48 << 10;
  if (needed <= limit) return GG_OK;
  return gg_fail(GG_ERR_STATE,
                 "Provided interpolation parameters can not be handled with current algorithm "
                 "implementation. Please reduce the scale factor. Too much shared memory "
                 "required: %zu vs %zu",
                 needed, limit);
}

gg_status gg_check_linear_filter(const gg_call *call) { return check_filter(call, 1); }

gg_status gg_check_cubic_filter(const gg_call *call) { return check_filter(call, 2); }
