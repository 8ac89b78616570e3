/* Shapes and layouts that CUDA's kernels refuse, in their words. The CPU's take them.
 * tests/reference/shape_errors.py checks these. */
#include <inttypes.h>

#include "torch/allocator/cache.h"
#include "torch/operators/rules.h"

#define REFUSE(...) gg_fail(GG_ERR_STATE, __VA_ARGS__)

static int64_t stride_of(const gg_value *matrix, int dim) { return matrix->tensor.strides[dim]; }

static bool are_matrices(const gg_value *a, const gg_value *b) {
  return a->tensor.rank == 2 && b->tensor.rank == 2;
}

gg_status gg_check_int_mm(const gg_call *call) {
  const gg_value *a = gg_argument(call, 0), *b = gg_argument(call, 1);
  if (!are_matrices(a, b)) return GG_OK;
  const int64_t rows = gg_extent(a, 0), depth = gg_extent(a, 1), columns = gg_extent(b, 1);
  if (rows <= 16) return REFUSE("self.size(0) needs to be greater than 16, but got %" PRId64, rows);
  if (!depth || depth % 8)
    return REFUSE("self.size(1) needs to be greater than 0 and a multiple of 8, but got %" PRId64,
                  depth);
  if (depth == gg_extent(b, 0) && (!columns || columns % 8))
    return REFUSE("mat2.size(1) needs to be greater than 0 and a multiple of 8, but got %" PRId64,
                  columns);
  return GG_OK;
}

gg_status gg_check_scaled_mm(const gg_call *call) {
  const gg_value *a = gg_argument(call, 0), *b = gg_argument(call, 1);
  GG_TRY(gg_check_fp8(call));
  if (!are_matrices(a, b) || gg_extent(a, 1) != gg_extent(b, 0) || !gg_items(a) || !gg_items(b))
    return GG_OK;
  if (gg_extent(a, 1) % 16)
    return REFUSE(
        "Expected trailing dimension of mat1 to be divisible by 16 but got mat1 shape: "
        "(%" PRId64 "x%" PRId64 ").",
        gg_extent(a, 0), gg_extent(a, 1));
  if (gg_extent(b, 1) % 16)
    return REFUSE("mat2 shape (%" PRId64 "x%" PRId64 ") must be divisible by 16", gg_extent(b, 0),
                  gg_extent(b, 1));
  /* A first matrix that is in no order is copied. */
  bool is_by_columns = stride_of(a, 0) == 1 && stride_of(a, 1) > 1;
  if (is_by_columns || stride_of(b, 0) != 1)
    return REFUSE(
        "Only multiplication of row-major and column-major matrices is supported by "
        "cuBLASLt");
  return GG_OK;
}

gg_status gg_check_efficient(const gg_call *call) {
  const gg_value *query = gg_argument(call, 0), *bias = gg_argument(call, 3);
  if (bias->kind != GG_TENSOR || bias->tensor.dtype == query->tensor.dtype)
    return gg_check_efficient_grid(call);
  return REFUSE("invalid dtype for bias - should match query's dtype");
}

gg_status gg_check_fft(const gg_call *call) {
  const gg_value *input = gg_argument(call, 0), *dims = gg_argument(call, 1),
                 *last = gg_argument(call, 3);
  char lengths[256] = "";
  const bool is_brain = input->is_complex && input->real_dtype == GG_BF16;
  const gg_card *card = gg_card_of(gg_stream_device(call->stream));
  if (is_brain && card->major < 8)
    return REFUSE(
        "cuFFT doesn't support bfloat16 with compute capability less than SM_80, but the "
        "device containing input bfloat16 tensor only has SM_%d%d",
        card->major, card->minor);
  bool is_refused = false;
  for (size_t i = 0; (is_brain || input->real_dtype == GG_F16) && i < dims->count; i++) {
    /* From a complex half-spectrum, the last length is that of the real result. */
    bool given = input->is_complex && i + 1 == dims->count && last->number > 1;
    int64_t length = given ? (int64_t)last->number : gg_extent(input, (int)dims->integers[i]);
    gg_append(lengths, sizeof lengths, i ? ", %" PRId64 : "%" PRId64, length);
    is_refused |= (length & (length - 1)) != 0;
  }
  if (!is_refused) return GG_OK;
  return REFUSE(
      "cuFFT only supports dimensions whose sizes are powers of two when computing in "
      "%s precision, but got a signal size of[%s]",
      is_brain ? "bfloat16" : "half", lengths);
}

/* Two axes become one if every tensor steps over the first as over all of the second. */
static bool merge(const gg_value *tensors, size_t count, int rank, int inner, int outer) {
  for (const gg_value *t = tensors; t < tensors + count; t++) {
    int shift = rank - t->tensor.rank;
    int64_t steps[2] = {0};
    for (int i = 0, dim = inner - shift; i < 2; i++, dim = outer - shift)
      if (t->kind == GG_TENSOR && dim >= 0 && t->tensor.sizes[dim] > 1)
        steps[i] = t->tensor.strides[dim] * (i ? 1 : t->tensor.sizes[dim]);
    if (steps[0] != steps[1]) return false;
  }
  return true;
}

gg_status gg_check_rank(const gg_value *tensors, size_t count) {
  int rank = 0, axes = 0;
  for (size_t i = 0; i < count; i++) rank = GG_MAX(rank, tensors[i].tensor.rank);
  if (rank <= GG_MOST_AXES || rank > GG_MAX_RANK) return GG_OK;
  bool is_long[GG_MAX_RANK] = {0};
  for (const gg_value *t = tensors; t < tensors + count; t++) {
    if (t->kind == GG_TENSOR && !gg_items(t)) return GG_OK;
    for (int dim = 0; dim < t->tensor.rank; dim++)
      is_long[dim + rank - t->tensor.rank] |= t->tensor.sizes[dim] > 1;
  }
  for (int outer = 0; outer < rank; outer++) {
    bool is_merged = false;
    for (int inner = 0; inner < rank; inner++)
      is_merged |= inner != outer && is_long[inner] && merge(tensors, count, rank, inner, outer);
    axes += is_long[outer] && !is_merged;
  }
  return axes > GG_MOST_AXES ? REFUSE("tensor has too many (>25) dims") : GG_OK;
}

/* Only the last tensor may be a number on the host. */
gg_status gg_check_addcmul(const gg_call *call) {
  if (!gg_argument(call, 0)->on_host && !gg_argument(call, 1)->on_host) return GG_OK;
  return REFUSE(
      "CPU Scalar support for %s argument is not supported when calling addcmul on CUDA tensors.",
      gg_argument(call, 0)->on_host ? "self" : "tensor1");
}

gg_status gg_check_sorter(const gg_call *call) {
  if (!gg_argument(call, 5)->on_host) return GG_OK;
  return REFUSE(
      "torch.searchsorted(): sorter and boundary tensors should have same device type, but "
      "the sorter is on the CPU");
}
