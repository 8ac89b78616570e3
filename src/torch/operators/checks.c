/* Calls that the CPU's kernel would take, and CUDA's or the card would not. */
#include <inttypes.h>

#include "torch/allocator/cache.h"
#include "torch/operators/rules.h"

static bool is_integral(const gg_value *tensor) {
  return tensor->kind == GG_TENSOR && tensor->tensor.dtype <= GG_I64;
}

gg_status gg_operator_check(const gg_operator *op, const gg_call *call) {
  if (op->check) GG_TRY(op->check(call));
  const gg_value *first = gg_argument(call, 0);
  if (!op->float_only || !(op->lacks_half ? gg_is_half : is_integral)(first)) return GG_OK;
  /* A kernel with nothing to do returns before it looks at the dtype. */
  for (size_t i = 0; i < call->argument_count; i++)
    if (call->arguments[i].kind == GG_TENSOR && !gg_items(&call->arguments[i])) return GG_OK;
  return gg_lacks(op->float_only, first);
}

const char *gg_operator_nondeterminism(const gg_operator *op, const gg_call *call) {
  if (op->deterministic_from && gg_torch_version() >= op->deterministic_from) return NULL;
  bool avoided = op->atomics_at && gg_argument(call, op->atomics_at)->number == 0;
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

gg_status gg_check_fft(const gg_call *call) {
  const gg_value *input = gg_argument(call, 0), *dims = gg_argument(call, 1),
                 *last = gg_argument(call, 3);
  bool half = input->real_dtype == GG_F16;
  for (size_t i = 0; half && i < dims->count; i++) {
    /* From a complex half-spectrum, the last length is that of the real result. */
    bool given = input->is_complex && i + 1 == dims->count && last->number > 1;
    int64_t length = given ? (int64_t)last->number : gg_extent(input, (int)dims->integers[i]);
    if (length & (length - 1))
      return gg_fail(GG_ERR_STATE,
                     "cuFFT only supports dimensions whose sizes are powers of two when computing "
                     "in half precision, but got a signal size of[%" PRId64 "]",
                     length);
  }
  return GG_OK;
}
