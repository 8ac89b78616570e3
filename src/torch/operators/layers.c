/* Softmax and the normalisations. */
#include "torch/operators/rules.h"

static bool is_broadcast(const gg_value *tensor) {
  for (int dim = 0; dim < tensor->tensor.rank; dim++)
    if (tensor->tensor.sizes[dim] > 1 && !tensor->tensor.strides[dim]) return true;
  return false;
}

/* The kernel takes grad * output, which has the gradient's layout, and packs it. */
void gg_rule_softmax_backward(gg_kernel_memory *kernel) {
  const gg_value *grad = gg_argument(kernel->call, 0);
  gg_temporary(kernel, gg_bytes(grad));
  if (!is_broadcast(grad) && !gg_is_in_order(grad)) gg_temporary(kernel, gg_bytes(grad));
}

bool gg_cudnn_takes_batch_norm(const gg_value *input, const gg_value *weight) {
  return weight->kind == GG_TENSOR && input->tensor.rank >= 3 && input->tensor.dtype != GG_BF16 &&
         weight->tensor.dtype != GG_BF16 &&
         (input->tensor.dtype != GG_F16 || weight->tensor.dtype == GG_F32);
}

void gg_rule_batch_norm_backward(gg_kernel_memory *kernel) {
  const gg_value *input = gg_argument(kernel->call, 1);
  if (gg_argument(kernel->call, 7)->number &&
      gg_cudnn_takes_batch_norm(input, gg_argument(kernel->call, 2)))
    gg_packed_copy(kernel, gg_argument(kernel->call, 0), gg_suggests_channels_last(input));
}

/* Both keep a few figures for each sample and channel, or group. */
static void hold_figures(gg_kernel_memory *kernel, size_t batch_at, size_t count_at, int how_many) {
  const gg_call *call = kernel->call;
  size_t count =
      (size_t)(gg_argument(call, batch_at)->number * gg_argument(call, count_at)->number);
  gg_allocate_results(kernel);
  while (how_many--) gg_temporary(kernel, count * gg_accumulator(gg_argument(call, 0)));
}

void gg_rule_group_norm(gg_kernel_memory *kernel) { hold_figures(kernel, 3, 4, 2); }

void gg_rule_group_norm_backward(gg_kernel_memory *kernel) {
  enum { BATCH = 5, CHANNELS, GROUPS = 8 };
  hold_figures(kernel, BATCH, CHANNELS, 2);
  hold_figures(kernel, BATCH, GROUPS, 2);
  hold_figures(kernel, BATCH, CHANNELS, 1);
}

/* One dimension at a time, each into a new tensor. */
void gg_rule_roll(gg_kernel_memory *kernel) {
  const gg_value *input = gg_argument(kernel->call, 0);
  int packed = gg_packed_copy(kernel, input, false);
  for (size_t pass = 1; pass < gg_argument(kernel->call, 1)->count; pass++) {
    gg_temporary(kernel, gg_bytes(input));
    gg_drop(kernel, packed);
    packed = -1;
  }
}
