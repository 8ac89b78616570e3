/* Which attention kernels a card would accept a call for. */
#include <math.h>

#include "timeline/timeline.h"
#include "torch/operators/operators.h"

enum { BATCH, HEADS, POSITIONS, FEATURES };

static int capability(const gg_card *card) { return 10 * card->major + card->minor; }

static bool all_equal(const gg_attention *call, int dim) {
  return gg_extent(&call->query, dim) == gg_extent(&call->key, dim) &&
         gg_extent(&call->key, dim) == gg_extent(&call->value, dim);
}

static bool has_unit_stride(const gg_value *tensor) {
  return tensor->kind != GG_TENSOR || !tensor->tensor.rank ||
         tensor->tensor.strides[tensor->tensor.rank - 1] == 1;
}

static const char *common_objection(const gg_attention *call, bool takes_groups) {
  const gg_value *query = &call->query, *key = &call->key, *value = &call->value;
  if (query->tensor.rank != 4 || key->tensor.rank != 4 || value->tensor.rank != 4)
    return "All fused kernels requires query, key and value to be 4 dimensional";
  if (query->tensor.dtype != key->tensor.dtype || key->tensor.dtype != value->tensor.dtype)
    return "query, key and value must have the same dtype";
  if (!gg_extent(query, POSITIONS) || !gg_extent(key, POSITIONS))
    return "All fused kernels do not support zero seq_len_q or seq_len_kv.";
  if (!all_equal(call, BATCH)) return "query, key and value must have the same batch size";
  int64_t shared = gg_extent(key, HEADS);
  bool grouped = takes_groups && call->grouped_query && shared &&
                 shared == gg_extent(value, HEADS) && gg_extent(query, HEADS) % shared == 0;
  if (!grouped && !all_equal(call, HEADS))
    return "query, key and value must have the same number of heads";
  if (gg_extent(query, FEATURES) != gg_extent(key, FEATURES))
    return "query and key must have the same last dimension";
  if (gg_extent(query, FEATURES) != 1 &&
      !(has_unit_stride(query) && has_unit_stride(key) && has_unit_stride(value)))
    return "All fused kernels require the last dimension of the input to have stride 1.";
  return NULL;
}

static const char *flash_objection(const gg_attention *call, const gg_card *card) {
  int64_t features = gg_extent(&call->query, FEATURES);
  if (card->major < 8)
    return "Flash attention only supports gpu architectures in the range [sm80, sm121].";
  if (call->mask.kind == GG_TENSOR) return "Flash Attention does not support non-null attn_mask.";
  if (!gg_is_half(&call->query))
    return "Expected query, key and value to all be of dtype: {Half, BFloat16}.";
  if (!all_equal(call, FEATURES) || features > 256)
    return "Flash attention requires q,k,v to have the same last dimension and to be less than or "
           "equal to 256.";
  bool little_shared_memory = card->shared_bytes_per_multiprocessor < 128 << 10;
  if (call->needs_grad && little_shared_memory && features > 192 &&
      (features <= 224 || call->dropout > 0))
    return "on this card, flash attention cannot train with this head dimension";
  if (call->is_causal && gg_extent(&call->query, POSITIONS) != gg_extent(&call->key, POSITIONS))
    return "Flash attention does not support the is_causal flag when seqlen_q != seqlen_k.";
  if (gg_torch_version() > 211 &&
      GG_MAX(gg_extent(&call->query, BATCH), gg_extent(&call->query, HEADS)) > GG_MOST_BLOCKS)
    return "flash attention takes at most 65535 sequences, and as many heads";
  return common_objection(call, true);
}

static const char *efficient_objection(const gg_attention *call, const gg_card *card) {
  gg_dtype dtype = call->query.tensor.dtype;
  if (dtype != GG_F16 && dtype != GG_F32 && !(dtype == GG_BF16 && card->major >= 8))
    return "memory-efficient attention does not take this dtype on this card";
  int64_t alignment = gg_is_half(&call->query) ? 8 : card->major >= 8 ? 4 : 1;
  int64_t features = gg_extent(&call->query, FEATURES),
          of_value = gg_extent(&call->value, FEATURES);
  if (!features || !of_value || features % alignment || of_value % alignment)
    return "memory-efficient attention needs head dimensions that fill whole 16-byte words";
  if (!has_unit_stride(&call->mask)) return "the mask's last dimension must have stride 1";
  return common_objection(call, gg_torch_version() >= 214);
}

static const char *cudnn_objection(const gg_attention *call, const gg_card *card) {
  int64_t features = gg_extent(&call->query, FEATURES),
          of_value = gg_extent(&call->value, FEATURES);
  int version = gg_torch_version();
  bool wide = capability(card) == 90;
  if (version >= 214)
    wide = (wide || capability(card) == 100) && (!call->needs_grad || features == 256);
  int64_t most = wide ? 256 : 128;
  if (card->major < 8)
    return "cuDNN MHA only supports gpu architectures in the range [sm80, sm121].";
  if (!gg_is_half(&call->query))
    return "Expected query, key and value to all be of dtype: {Half, BFloat16}.";
  if (version >= 212 && fmod(call->dropout * 16, 1) != 0)
    return "cuDNN attention takes only dropout probabilities that are multiples of 1/16";
  if (call->deterministic) return "cuDNN SDPA is not deterministic.";
  if (call->mask_needs_grad) return "cuDNN attention does not compute the mask's gradient";
  if (features > most || of_value > most || features % 8 || of_value % 8)
    return "cuDNN attention does not take this head dimension";
  if (gg_extent(&call->key, POSITIONS) == 1)
    return "cudnn SDPA does not support key/value sequence length 1.";
  return common_objection(call, true);
}

const char *gg_attention_objection(gg_attention_kernel kernel, const gg_attention *call) {
  const gg_card *card;
  if (kernel == GG_ATTENTION_MATH) return NULL;
  if (call->query.kind != GG_TENSOR || call->key.kind != GG_TENSOR || call->value.kind != GG_TENSOR)
    return "ghostgpu does not give nested tensors or symbolic shapes to this kernel";
  if (gg_device_card(call->device, &card) != GG_OK || call->key.on_host || call->value.on_host)
    return "All tensors need to be on cuda device.";
  if (kernel == GG_ATTENTION_FLASH) return flash_objection(call, card);
  return kernel == GG_ATTENTION_EFFICIENT ? efficient_objection(call, card)
                                          : cudnn_objection(call, card);
}

static bool can_fuse(const gg_attention *call, const gg_card *card) {
  return !flash_objection(call, card) || !efficient_objection(call, card) ||
         !cudnn_objection(call, card);
}

void gg_attention_compare_cards(const gg_attention *call) {
  GG_LOCKED;
  if (!gg_recording || call->device < 0 || call->query.tensor.rank != 4) return;
  bool fused_here = can_fuse(call, gg_card_of(call->device));
  uint32_t others = 0;
  for (int i = 0; gg_card_at(i); i++)
    others |= (uint32_t)(can_fuse(call, gg_card_at(i)) != fused_here) << i;
  int64_t scores = gg_extent(&call->query, BATCH) * gg_extent(&call->query, HEADS) *
                   gg_extent(&call->query, POSITIONS) * gg_extent(&call->key, POSITIONS);
  gg_usage_attention(call->device, others, scores * (fused_here ? 4 : -4), call->needs_grad);
}

bool gg_attention_prefers_cudnn(int device) {
  const gg_card *card;
  return gg_device_card(device, &card) == GG_OK && gg_torch_version() >= 211 &&
         (capability(card) == 90 || capability(card) == 100);
}
