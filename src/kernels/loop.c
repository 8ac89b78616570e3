#include "kernels/loop.h"

#include "kernels/tensor.h"

/* Past this, the cost of a tile is small beside a row's. */
enum { LONG_ROW = 128 };

void gg_loop_begin(gg_loop *loop, int rank, const int64_t *sizes) {
  loop->rank = rank;
  loop->operands = 0;
  loop->count = 1;
  for (int i = 0; i < rank; i++) {
    loop->axes[i] = (gg_axis){.size = sizes[rank - 1 - i]};
    loop->count *= sizes[rank - 1 - i];
  }
}

gg_status gg_loop_add(gg_loop *loop, const gg_tensor *tensor) {
  int operand = loop->operands++;
  loop->data[operand] = gg_data_of(tensor);
  loop->dtypes[operand] = tensor->dtype;
  if (tensor->rank > loop->rank)
    return gg_fail(GG_ERR_INVALID_ARGUMENT, "a tensor of rank %d cannot be broadcast to rank %d",
                   tensor->rank, loop->rank);
  for (int i = 0, own = tensor->rank - 1; own >= 0; i++, own--) {
    if (tensor->sizes[own] == 1) continue;
    if (tensor->sizes[own] != loop->axes[i].size)
      return gg_fail(GG_ERR_INVALID_ARGUMENT, "size %lld on axis %d cannot be broadcast to %lld",
                     (long long)tensor->sizes[own], own, (long long)loop->axes[i].size);
    loop->axes[i].steps[operand] = tensor->strides[own] * gg_item_size(tensor->dtype);
  }
  return GG_OK;
}

void gg_loop_sort(gg_loop *loop, int operand) {
  for (int i = 1; i < loop->rank; i++) {
    gg_axis moved = loop->axes[i];
    int at = i;
    for (; at && loop->axes[at - 1].steps[operand] > moved.steps[operand]; at--)
      loop->axes[at] = loop->axes[at - 1];
    loop->axes[at] = moved;
  }
}

static bool continues(const gg_axis *inner, const gg_axis *outer) {
  for (int k = 0; k < GG_MAX_OPERANDS; k++)
    if (inner->steps[k] * inner->size != outer->steps[k]) return false;
  return true;
}

void gg_loop_finish(gg_loop *loop) {
  int rank = 0;
  for (int i = 0; i < loop->rank; i++) {
    if (loop->axes[i].size == 1) continue;
    if (rank && continues(&loop->axes[rank - 1], &loop->axes[i]))
      loop->axes[rank - 1].size *= loop->axes[i].size;
    else if (rank++ != i)
      loop->axes[rank - 1] = loop->axes[i];
  }
  if (!rank) { /* a single item is dense */
    loop->axes[rank++] = (gg_axis){.size = 1};
    for (int k = 0; k < loop->operands; k++) loop->axes[0].steps[k] = gg_item_size(loop->dtypes[k]);
  }
  if (rank == 1) loop->axes[rank++] = (gg_axis){.size = 1};
  loop->rank = rank;
}

gg_status gg_loop_over(gg_loop *loop, gg_order order, const gg_tensor *const *tensors, int count) {
  gg_loop_begin(loop, tensors[0]->rank, tensors[0]->sizes);
  for (int k = 0; k < count; k++) GG_TRY(gg_loop_add(loop, tensors[k]));
  if (order == GG_MEMORY_ORDER) gg_loop_sort(loop, 0);
  gg_loop_finish(loop);
  return GG_OK;
}

static void move(gg_tile *tile, int axis, int64_t by) {
  const gg_loop *loop = tile->loop;
  tile->index[axis] += by;
  for (int k = 0; k < loop->operands; k++) tile->data[k] += by * loop->axes[axis].steps[k];
}

void gg_tile_begin(gg_tile *tile, const gg_loop *loop, int64_t begin, int64_t end) {
  tile->loop = loop;
  tile->position = begin;
  tile->end = end;
  tile->columns = tile->rows = 0;
  memcpy((void *)tile->data, (const void *)loop->data, sizeof tile->data);
  tile->index[0] = tile->index[1] = 0;
  for (int i = 2; i < loop->rank; i++) tile->index[i] = 0;
  for (int i = 0; begin && i < loop->rank; i++) {
    move(tile, i, begin % loop->axes[i].size);
    begin /= loop->axes[i].size;
  }
}

bool gg_tile_next(gg_tile *tile, int64_t most) {
  const gg_axis *axes = tile->loop->axes;
  tile->position += gg_tile_count(tile);
  most = GG_MIN(most, tile->end - tile->position);
  if (most <= 0) return false;
  if (tile->rows) {
    int axis = tile->rows > 1;
    int64_t by = axis ? tile->rows : tile->columns;
    for (; axis + 1 < tile->loop->rank && tile->index[axis] + by == axes[axis].size; axis++, by = 1)
      move(tile, axis, -tile->index[axis]);
    move(tile, axis, by);
  }
  tile->columns = GG_MIN(most, axes[0].size - tile->index[0]);
  tile->rows = 1;
  if (!tile->index[0] && tile->columns < LONG_ROW && 2 * tile->columns <= most)
    tile->rows = GG_MIN(most / tile->columns, axes[1].size - tile->index[1]);
  return true;
}

void gg_loop_write(const gg_loop *loop, int64_t position, gg_dtype dtype, const void *values,
                   int64_t count) {
  gg_tile tile;
  gg_tile_begin(&tile, loop, position, position + count);
  while (gg_tile_next(&tile, count))
    gg_tile_write(&tile, 0, dtype,
                  (const char *)values + (tile.position - position) * gg_item_size(dtype));
}
