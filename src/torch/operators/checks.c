/* Calls that the CPU's kernel would take, and CUDA's or the card would not. */
#include "torch/allocator/cache.h"
#include "torch/operators/rules.h"

static bool is_integral(const gg_value *tensor) {
  return tensor->kind == GG_TENSOR && tensor->tensor.dtype <= GG_I64;
}

gg_status gg_operator_check(const gg_operator *op, const gg_call *call) {
  if (op->check) GG_TRY(op->check(call));
  const gg_value *first = gg_argument(call, 0);
  if (!op->float_only || first->kind != GG_TENSOR ||
      !(op->lacks ? op->lacks >> first->tensor.dtype & 1 : is_integral(first)))
    return GG_OK;
  for (const gg_value *each = first; each < first + call->argument_count; each++) {
    if (each->kind != GG_TENSOR) continue;
    /* A kernel with nothing to do returns before it looks at the dtype. */
    if (!gg_items(each)) return GG_OK;
    if (op->flags & GG_OP_MATCHES && each->tensor.dtype != first->tensor.dtype) return GG_OK;
  }
  return gg_lacks(op->float_only, first);
}

const char *gg_operator_nondeterminism(const gg_operator *op, const gg_call *call) {
  if (op->deterministic_from && gg_torch_version() >= op->deterministic_from) return NULL;
  const gg_value *cause = gg_argument(call, op->atomics_at);
  if (op->atomics_if) return gg_is_text(cause, op->atomics_if) ? op->nondeterministic : NULL;
  bool avoided =
      op->atomics_at && cause->kind != GG_TENSOR && cause->number < GG_MAX(op->atomics_from, 1);
  return avoided ? NULL : op->nondeterministic;
}

static gg_status cudnn_refuses(const gg_value *tensor) {
  return gg_fail(GG_ERR_STATE, "getCudnnDataTypeFromScalarType() not supported for %s",
                 gg_type_name(tensor));
}

gg_status gg_check_convolution(const gg_call *call) {
  const gg_value *input = gg_argument(call, 0);
  return is_integral(input) && gg_items(input) ? cudnn_refuses(input) : GG_OK;
}

gg_status gg_check_batch_norm(const gg_call *call) {
  const gg_value *input = gg_argument(call, 0), *weight = gg_argument(call, 1);
  if (!gg_items(input)) return GG_OK;
  if (!gg_cudnn_takes_batch_norm(input, weight)) return gg_check_native_batch_norm(call);
  if (!gg_is_half(input) && input->tensor.dtype != weight->tensor.dtype && !weight->on_host)
    return gg_fail(GG_ERR_STATE,
                   "Expected tensor for argument #1 'input' to have the same type as tensor for "
                   "argument #2 'weight'; but type torch.cuda.%sTensor does not equal "
                   "torch.cuda.%sTensor (while checking arguments for cudnn_batch_norm)",
                   gg_type_name(input), gg_type_name(weight));
  return is_integral(input) || input->is_complex ? cudnn_refuses(input) : GG_OK;
}

gg_status gg_check_bags(const gg_call *call) {
  const gg_value *table = gg_argument(call, 0);
  return is_integral(table) || table->is_complex ? gg_lacks("embedding_bag_cuda", table) : GG_OK;
}

gg_status gg_check_fp8_v2(const gg_call *call) {
  return gg_check_fp8(call) == GG_OK ? GG_OK : GG_ERR_UNSUPPORTED;
}

gg_status gg_check_fp8(const gg_call *call) {
  const gg_card *card = gg_card_of(gg_stream_device(call->stream));
  if (10 * card->major + card->minor >= 89) return GG_OK;
  return gg_fail(GG_ERR_STATE,
                 "torch._scaled_mm is only supported on CUDA devices with compute "
                 "capability >= 9.0 or 8.9, or ROCm MI300+");
}
