/* Calls that the CPU's kernel would take, and CUDA's or the card would not. */
#include <inttypes.h>

#include "cache/cache.h"
#include "operators/rules.h"

/* PyTorch's name for an integer dtype; NULL for anything else. */
static const char *integer_name(const gg_value *tensor) {
  static const char *const names[] = {[GG_BOOL] = "Bool", [GG_U8] = "Byte", [GG_I8] = "Char",
                                      [GG_I16] = "Short", [GG_I32] = "Int", [GG_I64] = "Long"};
  return tensor->kind == GG_TENSOR && tensor->tensor.dtype <= GG_I64 ? names[tensor->tensor.dtype]
                                                                     : NULL;
}

static const char *half_name(const gg_value *tensor) {
  if (tensor->kind != GG_TENSOR || !gg_is_half(tensor)) return NULL;
  return tensor->tensor.dtype == GG_F16 ? "Half" : "BFloat16";
}

static const char *integer_or_complex_name(const gg_value *tensor) {
  if (!tensor->is_complex) return integer_name(tensor);
  return tensor->real_dtype == GG_F64   ? "ComplexDouble"
         : tensor->real_dtype == GG_F32 ? "ComplexFloat"
                                        : "ComplexHalf";
}

gg_status gg_operator_admit(const gg_operator *op, const gg_call *call) {
  if (op->admit) return op->admit(call);
  const char *type =
      op->float_only ? (op->lacks_half ? half_name : integer_name)(gg_argument(call, 0)) : NULL;
  /* A kernel with nothing to do returns before it looks at the dtype. */
  for (size_t i = 0; type && i < call->argument_count; i++)
    if (call->arguments[i].kind == GG_TENSOR && !gg_items(&call->arguments[i])) return GG_OK;
  return type ? gg_fail(GG_ERR_UNSUPPORTED, "\"%s\" not implemented for '%s'", op->float_only, type)
              : GG_OK;
}

const char *gg_operator_nondeterminism(const gg_operator *op, const gg_call *call) {
  if (op->deterministic_from && gg_torch_release() >= op->deterministic_from) return NULL;
  bool avoided = op->atomics_at && gg_argument(call, op->atomics_at)->number == 0;
  return avoided ? NULL : op->nondeterministic;
}

static gg_status cudnn_refuses(const char *type) {
  return gg_fail(GG_ERR_STATE, "getCudnnDataTypeFromScalarType() not supported for %s", type);
}

gg_status gg_admit_convolution(const gg_call *call) {
  const char *type = integer_name(gg_argument(call, 0));
  if (!type || !gg_items(gg_argument(call, 0))) return GG_OK;
  return cudnn_refuses(type);
}

gg_status gg_admit_batch_norm(const gg_call *call) {
  const gg_value *input = gg_argument(call, 0);
  const char *type = integer_or_complex_name(input);
  if (!type || !gg_items(input) || !gg_cudnn_takes_batch_norm(input, gg_argument(call, 1)))
    return GG_OK;
  return cudnn_refuses(type);
}

gg_status gg_admit_bags(const gg_call *call) {
  const char *type = integer_or_complex_name(gg_argument(call, 0));
  return type ? gg_fail(GG_ERR_UNSUPPORTED, "\"embedding_bag_cuda\" not implemented for '%s'", type)
              : GG_OK;
}

gg_status gg_admit_fp8_v2(const gg_call *call) {
  return gg_admit_fp8(call) == GG_OK ? GG_OK : GG_ERR_UNSUPPORTED;
}

gg_status gg_admit_fp8(const gg_call *call) {
  const gg_card *card = gg_card_of(gg_stream_device(call->stream));
  if (10 * card->major + card->minor >= 89) return GG_OK;
  return gg_fail(GG_ERR_STATE,
                 "torch._scaled_mm is only supported on CUDA devices with compute "
                 "capability >= 9.0 or 8.9, or ROCm MI300+");
}

gg_status gg_admit_fft(const gg_call *call) {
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
