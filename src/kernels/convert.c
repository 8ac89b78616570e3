/* Strided copies between any two dtypes. */
#include "ghostgpu_operators.h"
#include "kernels/tensor.h"

/* The side of the squares in which a transposing copy goes, to use each cache line whole. */
enum { SQUARE = 32 };

static void convert_range(void *context, int64_t begin, int64_t end) {
  const gg_loop *loop = context;
  gg_tile tile;
  gg_tile_begin(&tile, loop, begin, end);
  while (gg_tile_next(&tile, end - begin)) {
    gg_span out = gg_tile_span(&tile, 0), in = gg_tile_span(&tile, 1);
    gg_loops.convert->to[loop->dtypes[0]](&out, loop->dtypes[1], &in, tile.columns, tile.rows);
  }
}

/* Cuts the innermost axis into strips, which become the third axis. What is left over goes first.
 */
static void convert_in_strips(const gg_loop *loop) {
  gg_loop part = *loop;
  const gg_axis whole = loop->axes[0];
  int64_t strips = whole.size / SQUARE, others = loop->count / whole.size;
  part.axes[0].size = whole.size % SQUARE;
  part.count = others * part.axes[0].size;
  for (int k = 0; k < 2; k++) part.data[k] += strips * SQUARE * whole.steps[k];
  gg_parallel(part.count, GG_GRAIN, convert_range, &part);

  for (int i = part.rank++; i > 2; i--) part.axes[i] = part.axes[i - 1];
  part.axes[0].size = SQUARE;
  part.axes[2] = (gg_axis){strips, {SQUARE * whole.steps[0], SQUARE * whole.steps[1]}};
  part.count = others * strips * SQUARE;
  for (int k = 0; k < 2; k++) part.data[k] = loop->data[k];
  gg_parallel(part.count, GG_GRAIN, convert_range, &part);
}

void gg_loop_convert(const gg_loop *loop) {
  const gg_axis *axes = loop->axes;
  bool transposes = axes[1].size > 1 && axes[1].steps[1] && axes[1].steps[1] < axes[0].steps[1];
  if (transposes && axes[0].size >= 4 * SQUARE && loop->rank < GG_MAX_RANK)
    convert_in_strips(loop);
  else
    gg_parallel(loop->count, GG_GRAIN, convert_range, (void *)loop);
}

static gg_status run_convert(void *context) {
  gg_loop_convert(context);
  return GG_OK;
}

gg_status gg_convert_as(gg_work_kind kind, gg_target target, const gg_tensor *out,
                        const gg_tensor *in) {
  gg_uses uses;
  gg_loop loop;
  GG_TRY(gg_use_output(&uses, out, 0));
  GG_TRY(gg_use_tensor(&uses, in, GG_READ | GG_MAY_ALIAS));
  GG_TRY(gg_loop_over(&loop, GG_MEMORY_ORDER, (const gg_tensor *[]){out, in}, 2));
  uses.kind = kind;
  return gg_submit(target, &uses, "gg_convert", run_convert, &loop);
}

gg_status gg_convert(gg_target target, const gg_tensor *out, const gg_tensor *in) {
  return gg_convert_as(GG_COMPUTES, target, out, in);
}

static gg_status check_pieces(const gg_tensor *out, const gg_tensor *inputs, size_t count,
                              int axis) {
  gg_uses uses;
  GG_TRY(gg_use_output(&uses, out, 0));
  GG_TRY(gg_check_axis(out, axis));
  int64_t left = out->sizes[axis];
  for (const gg_tensor *in = inputs; in < inputs + count && left >= 0; in++) {
    uses.count = 1;
    GG_TRY(gg_use_tensor(&uses, in, GG_READ));
    bool fits = in->rank == out->rank;
    for (int i = 0; fits && i < out->rank; i++) fits = i == axis || in->sizes[i] == out->sizes[i];
    if (!fits)
      return gg_fail(GG_ERR_INVALID_ARGUMENT, "input %td differs from the output off axis %d",
                     in - inputs, axis);
    left -= in->sizes[axis];
  }
  if (!left) return GG_OK;
  return gg_fail(GG_ERR_INVALID_ARGUMENT, "the inputs do not add up to the output's size, %lld",
                 (long long)out->sizes[axis]);
}

gg_status gg_concatenate(gg_target target, const gg_tensor *out, const gg_tensor *inputs,
                         size_t count, int axis) {
  GG_REQUIRE(inputs);
  GG_TRY(check_pieces(out, inputs, count, axis));
  if (!target.name) target.name = "gg_concatenate";
  gg_tensor piece = *out;
  for (size_t i = 0; i < count; i++) {
    piece.sizes = inputs[i].sizes;
    GG_TRY(gg_convert(target, &piece, &inputs[i]));
    if (piece.data)
      piece.data =
          (char *)piece.data + piece.sizes[axis] * out->strides[axis] * gg_item_size(out->dtype);
  }
  return GG_OK;
}
