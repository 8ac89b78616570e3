/* Where a CUDA kernel asserts, the CPU's throws. After a CPU kernel has failed, these look for the
 * value that would have tripped the assertion, and describe it. */
#include <inttypes.h>
#include <string.h>

#include "torch/operators/rules.h"

/* The first item outside [low, high) that is not `ignored`. */
static bool find_outside(const gg_value *indices, int64_t low, int64_t high, const int64_t *ignored,
                         int64_t *out) {
  const gg_tensor *t = &indices->tensor;
  if (t->dtype != GG_I64 && t->dtype != GG_I32) return false;
  for (size_t item = 0, count = gg_items(indices); item < count; item++) {
    size_t offset = 0, rest = item;
    for (int dim = t->rank; dim--; rest /= (size_t)t->sizes[dim])
      offset += rest % (size_t)t->sizes[dim] * (size_t)t->strides[dim];
    *out = t->dtype == GG_I64 ? ((const int64_t *)t->data)[offset]
                              : ((const int32_t *)t->data)[offset];
    if ((*out < low || *out >= high) && !(ignored && *out == *ignored)) return true;
  }
  return false;
}

static gg_status check_indices(const gg_value *indices, int64_t size, bool wraps, int dim) {
  int64_t bad;
  if (!size || !find_outside(indices, wraps ? -size : 0, size, NULL, &bad)) return GG_OK;
  return gg_fail(GG_ERR_DEVICE_ASSERT,
                 "index %" PRId64 " is out of bounds for dimension %d with size %" PRId64, bad, dim,
                 size);
}

static gg_status check_along(const gg_call *call, bool wraps) {
  const gg_value *self = gg_argument(call, 0);
  int dim = (int)gg_argument(call, 1)->number, rank = GG_MAX(self->tensor.rank, 1);
  if (dim < -rank || dim >= rank) return GG_OK;
  return check_indices(gg_argument(call, 2), gg_extent(self, dim), wraps,
                       dim < 0 ? dim + rank : dim);
}

gg_status gg_fault_along(const gg_call *call) { return check_along(call, false); }

gg_status gg_fault_along_wrapping(const gg_call *call) { return check_along(call, true); }

gg_status gg_fault_indices(const gg_call *call) {
  const gg_value *self = gg_argument(call, 0), *indices = gg_argument(call, 1);
  int dim = 0;
  for (size_t i = 0; i < indices->count && dim < self->tensor.rank; i++) {
    const gg_value *index = &indices->tensors[i];
    GG_TRY(check_indices(index, gg_extent(self, dim), true, dim));
    dim += index->kind == GG_TENSOR && index->tensor.dtype <= GG_U8 ? index->tensor.rank : 1;
  }
  return GG_OK;
}

gg_status gg_fault_flat(const gg_call *call) {
  return check_indices(gg_argument(call, 1), (int64_t)gg_items(gg_argument(call, 0)), true, 0);
}

gg_status gg_fault_rows(const gg_call *call) {
  return check_indices(gg_argument(call, 1), gg_extent(gg_argument(call, 0), 0), false, 0);
}

gg_status gg_fault_class(const gg_call *call) {
  const gg_value *scores = gg_argument(call, 0);
  int64_t classes = gg_extent(scores, scores->tensor.rank > 1),
          ignored = (int64_t)gg_argument(call, 4)->number, bad;
  if (!find_outside(gg_argument(call, 1), 0, classes, &ignored, &bad)) return GG_OK;
  return gg_fail(GG_ERR_DEVICE_ASSERT,
                 "target %" PRId64 " is out of bounds for %" PRId64 " classes", bad, classes);
}

gg_status gg_fault_assertion(const gg_call *call) {
  return gg_items(gg_argument(call, 0)) == 1 ? GG_ERR_DEVICE_ASSERT : GG_OK;
}

gg_status gg_operator_failed(const gg_operator *op, const gg_call *call) {
  if (op->asserts && strstr(gg_last_error(), op->asserts)) return GG_ERR_DEVICE_ASSERT;
  return op->fault && op->fault(call) != GG_OK ? GG_ERR_DEVICE_ASSERT : GG_ERR_WORK;
}
