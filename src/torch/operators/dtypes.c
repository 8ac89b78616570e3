/* Dtypes that CUDA's kernels refuse, alone or mixed, in their words. The CPU's take some of them.
 * tests/reference/dtype_errors.py checks these. */
#include "torch/operators/rules.h"

const char *gg_type_name(const gg_value *tensor) {
  static const char *const names[] = {[GG_BOOL] = "Bool",
                                      [GG_U8] = "Byte",
                                      [GG_I8] = "Char",
                                      [GG_I16] = "Short",
                                      [GG_I32] = "Int",
                                      [GG_I64] = "Long",
                                      [GG_F16] = "Half",
                                      [GG_BF16] = "BFloat16",
                                      [GG_F32] = "Float",
                                      [GG_F64] = "Double",
                                      [GG_OTHER_DTYPE] = "another dtype"};
  if (!tensor->is_complex) return names[tensor->tensor.dtype];
  return tensor->real_dtype == GG_F64   ? "ComplexDouble"
         : tensor->real_dtype == GG_F32 ? "ComplexFloat"
                                        : "ComplexHalf";
}

gg_status gg_lacks(const char *kernel, const gg_value *tensor) {
  return gg_fail(GG_ERR_UNSUPPORTED, "\"%s\" not implemented for '%s'", kernel,
                 gg_type_name(tensor));
}

static bool is_real(const gg_value *tensor) {
  const gg_dtype dtype = tensor->tensor.dtype;
  return tensor->kind == GG_TENSOR && dtype > GG_I64 && dtype < GG_OTHER_DTYPE;
}

/* Anything but two real tensors is left to the CPU's kernel. */
static bool reals_differ(const gg_value *a, const gg_value *b) {
  return is_real(a) && is_real(b) && a->tensor.dtype != b->tensor.dtype;
}

static gg_status expect_same(const gg_value *expected, const gg_value *found) {
  if (!reals_differ(expected, found)) return GG_OK;
  return gg_fail(GG_ERR_STATE, "expected scalar type %s but found %s", gg_type_name(expected),
                 gg_type_name(found));
}

static gg_status check_sparse_product(const gg_value *a, const gg_value *b) {
  return a->is_coo && gg_is_half(b) && gg_items(b) ? gg_lacks("addmm_sparse_cuda", b) : GG_OK;
}

gg_status gg_check_addmm(const gg_call *call) {
  return check_sparse_product(gg_argument(call, 1), gg_argument(call, 2));
}

gg_status gg_check_mm(const gg_call *call) {
  static const char *const names[GG_OTHER_DTYPE] = {
      [GG_F16] = "c10::Half", [GG_BF16] = "c10::BFloat16", [GG_F32] = "float", [GG_F64] = "double"};
  const gg_value *a = gg_argument(call, 0), *b = gg_argument(call, 1);
  if (!reals_differ(a, b)) return check_sparse_product(a, b);
  return gg_fail(GG_ERR_STATE, "expected mat1 and mat2 to have the same dtype, but got: %s != %s",
                 names[a->tensor.dtype], names[b->tensor.dtype]);
}

gg_status gg_check_layer_norm(const gg_call *call) {
  const gg_value *input = gg_argument(call, 0);
  if (!gg_items(input)) return GG_OK;
  if (input->is_complex || input->tensor.dtype <= GG_I64)
    return gg_lacks("LayerNormKernelImpl", input);
  GG_TRY(expect_same(input, gg_argument(call, 2)));
  return expect_same(input, gg_argument(call, 3));
}

/* Other mixtures fail in code that the CPU and CUDA share. */
gg_status gg_check_group_norm(const gg_call *call) {
  const gg_value *input = gg_argument(call, 0);
  for (size_t i = 1; i <= 2 && gg_is_half(input) && gg_items(input); i++)
    if (gg_argument(call, i)->tensor.dtype == GG_F32)
      GG_TRY(expect_same(input, gg_argument(call, i)));
  return GG_OK;
}

/* The weight has the input's dtype, or the one that it is summed in. */
gg_status gg_check_native_batch_norm(const gg_call *call) {
  const gg_value *input = gg_argument(call, 0), *weight = gg_argument(call, 1);
  for (size_t i = 1; i <= 4 && gg_items(input); i++) { /* the CPU's kernel would read past it */
    const gg_value *each = gg_argument(call, i);
    if (each->kind == GG_TENSOR && gg_items(each) < (size_t)gg_extent(input, 1))
      return gg_fail(GG_ERR_STATE,
                     "batch norm has %lld channels, and its argument %zu only %zu items",
                     (long long)gg_extent(input, 1), i, gg_items(each));
    if (each->kind == GG_TENSOR && each->tensor.rank > 1 && i <= 2 && input->tensor.rank > 2)
      return gg_fail(GG_ERR_STATE, "TensorAccessor expected 1 dims but tensor has %d",
                     each->tensor.rank);
  }
  if (gg_items(input)) GG_TRY(expect_same(weight, gg_argument(call, 2)));
  gg_value wide = *input;
  if (gg_is_half(input)) wide.tensor.dtype = GG_F32;
  if (!reals_differ(input, weight) || !reals_differ(&wide, weight)) return GG_OK;
  if (input->tensor.rank == 2 || gg_suggests_channels_last(input))
    return expect_same(&wide, weight);
  return gg_fail(GG_ERR_STATE, "Expected weight to have type %s but got %s", gg_type_name(&wide),
                 gg_type_name(weight));
}

/* (grad, output, dim, input_dtype) */
gg_status gg_check_softmax_backward(const gg_call *call) {
  const gg_value *grad = gg_argument(call, 0);
  return gg_items(grad) ? expect_same(grad, gg_argument(call, 1)) : GG_OK;
}

gg_status gg_check_bags_backward(const gg_call *call) {
  enum { MODE = 8, MAX = 2 };
  const gg_value *grad = gg_argument(call, 0);
  const bool lacks = grad->tensor.dtype == GG_BF16 && gg_argument(call, MODE)->number == MAX;
  return lacks ? gg_lacks("embedding_bag_backward_cuda_max", grad) : GG_OK;
}

/* (self, dim, index, source, reduce) */
gg_status gg_check_scatter(const gg_call *call) {
  const gg_value *self = gg_argument(call, 0), *how = gg_argument(call, 4);
  if (!self->is_complex || !gg_items(gg_argument(call, 2)) ||
      !(gg_is_text(how, "multiply") || gg_is_text(how, "prod")))
    return GG_OK;
  return gg_lacks(gg_argument(call, 3)->kind == GG_TENSOR
                      ? "cuda_scatter_gather_base_kernel_func"
                      : "cuda_scatter_fill_base_kernel_reduce_multiply",
                  self);
}

gg_status gg_check_classes(const gg_call *call) {
  const gg_value *scores = gg_argument(call, 0), *targets = gg_argument(call, 1);
  if (targets->tensor.dtype == GG_I64 || targets->tensor.dtype == GG_U8 || !gg_items(targets))
    return GG_OK;
  return gg_lacks(scores->tensor.rank == 1       ? "nll_loss_forward_reduce_cuda_kernel_1d_index"
                  : gg_argument(call, 3)->number ? "nll_loss_forward_reduce_cuda_kernel_2d_index"
                                                 : "nll_loss_forward_no_reduce_cuda_kernel_index",
                  targets);
}

gg_status gg_check_histogram(const gg_call *call) {
  const gg_value *input = gg_argument(call, 0);
  if (input->tensor.dtype == GG_F16) return gg_fail(GG_ERR_STATE, "HalfTensor is not supported");
  const bool lacks = input->tensor.dtype == GG_BF16 || input->tensor.dtype == GG_BOOL;
  return lacks ? gg_lacks("histc", input) : GG_OK;
}

gg_status gg_check_dropout_mask(const gg_call *call) {
  const gg_value *mask = gg_argument(call, 1);
  if (mask->kind != GG_TENSOR || mask->tensor.dtype == GG_BOOL) return GG_OK;
  return gg_fail(GG_ERR_STATE, "Mask should be Bool Scalar Type%s", gg_type_name(mask));
}

gg_status gg_check_selection(const gg_call *call) {
  const gg_value *index = gg_argument(call, 2);
  if (index->kind != GG_TENSOR || !gg_items(index)) return GG_OK;
  if (index->tensor.rank > 1)
    return gg_fail(GG_ERR_STATE, "Index is supposed to be an empty tensor or a vector");
  bool is_index = index->tensor.dtype == GG_I64 || index->tensor.dtype == GG_I32;
  return is_index ? GG_OK : gg_lacks("index_select_out_cuda_impl", index);
}
