/* How PyTorch lays out the result of an element-wise operator: dense, with its axes in the order
 * that the operands have in memory, and earlier operands deciding first. */
#include "torch/operators/operators.h"

static bool broadcast(const gg_tensor *tensors, size_t count, gg_layout *out, bool *out_alike) {
  out->rank = 0;
  for (size_t k = 0; k < count; k++) out->rank = GG_MAX(out->rank, tensors[k].rank);
  out->items = 1;
  for (int i = 0; i < out->rank; i++) {
    int64_t size = 1;
    for (size_t k = 0; k < count; k++) {
      int own = i + tensors[k].rank - out->rank;
      int64_t wanted = own < 0 ? 1 : tensors[k].sizes[own];
      if (own < 0 || (k && wanted != size)) *out_alike = false;
      if (size != 1 && wanted != 1 && wanted != size) return false;
      if (wanted != 1) size = wanted;
    }
    out->sizes[i] = size;
    if (__builtin_mul_overflow(out->items, size, &out->items)) return false;
  }
  return true;
}

/* `order` lists the axes from the innermost. */
static bool is_packed_in(const gg_tensor *tensor, const uint8_t *order) {
  int64_t expected = 1;
  for (int i = 0; i < tensor->rank; i++) {
    int64_t size = tensor->sizes[order[i]];
    if (size != 1 && tensor->strides[order[i]] != expected) return false;
    expected *= size;
  }
  return true;
}

static bool all_packed_in(const gg_tensor *tensors, size_t count, const uint8_t *order) {
  for (size_t k = 0; k < count; k++)
    if (!is_packed_in(&tensors[k], order)) return false;
  return true;
}

static void pack(gg_layout *out, const uint8_t *order) {
  int64_t stride = 1;
  for (int i = 0; i < out->rank; i++) {
    out->strides[order[i]] = stride;
    stride *= out->sizes[order[i]];
  }
  out->is_contiguous = false;
}

static int64_t stride_on(const gg_tensor *tensor, const gg_layout *layout, int axis) {
  int own = axis + tensor->rank - layout->rank;
  return own >= 0 && tensor->sizes[own] == layout->sizes[axis] ? tensor->strides[own] : 0;
}

/* Positive if `inner` belongs outside `outer`, and 0 if no operand says. */
static int compare_axes(const gg_tensor *tensors, size_t count, const gg_layout *layout, int inner,
                        int outer) {
  for (size_t k = 0; k < count; k++) {
    int64_t a = stride_on(&tensors[k], layout, inner), b = stride_on(&tensors[k], layout, outer);
    if (!a || !b) continue;
    if (a != b) return GG_COMPARE(a, b);
    if (layout->sizes[inner] > layout->sizes[outer]) return 1;
  }
  return 0;
}

/* Returns whether any axis has moved. */
static bool sort_axes(const gg_tensor *tensors, size_t count, const gg_layout *layout,
                      uint8_t *order) {
  bool moved = false;
  for (int i = 1; i < layout->rank; i++) {
    for (int at = i, other = i - 1, verdict = 0; other >= 0 && verdict >= 0; other--) {
      verdict = compare_axes(tensors, count, layout, order[other], order[at]);
      if (verdict <= 0) continue;
      uint8_t axis = order[at];
      order[at] = order[other];
      order[at = other] = axis;
      moved = true;
    }
  }
  return moved;
}

/* Dense operands with the same strides pass those on, also on axes of size 1. */
static bool copy_common_strides(const gg_tensor *tensors, size_t count, gg_layout *out) {
  uint8_t order[GG_MAX_RANK] = {0};
  for (int i = 0; i < out->rank; i++) {
    int at = i;
    for (; at && tensors->strides[order[at - 1]] > tensors->strides[i]; at--)
      order[at] = order[at - 1];
    order[at] = (uint8_t)i;
    for (size_t k = 0; k < count; k++)
      if (tensors[k].strides[i] != tensors->strides[i]) return false;
    out->strides[i] = tensors->strides[i];
  }
  return is_packed_in(tensors, order);
}

bool gg_elementwise_layout(const gg_tensor *tensors, size_t count, bool has_scalar,
                           gg_layout *out) {
  static const uint8_t channels_last[] = {1, 3, 2, 0};
  bool alike = !has_scalar;
  if (!broadcast(tensors, count, out, &alike)) return false;
  out->is_contiguous = true;
  if (out->rank < 2 && out->items > 1) return true;
  uint8_t order[GG_MAX_RANK] = {0};
  for (int i = 0; i < out->rank; i++) order[i] = (uint8_t)(out->rank - 1 - i);
  if (alike && (!out->items || all_packed_in(tensors, count, order))) return true;
  if (alike && out->rank == 4 && all_packed_in(tensors, count, channels_last))
    pack(out, channels_last);
  else if (alike && copy_common_strides(tensors, count, out))
    out->is_contiguous = false;
  else if (sort_axes(tensors, count, out, order))
    pack(out, order);
  return true;
}
