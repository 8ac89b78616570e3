// Which kernel scaled_dot_product_attention gets.
#include <ATen/Context.h>
#include <ATen/native/transformers/attention.h>

#include "adapters.hpp"

namespace ghostgpu {
namespace {

using at::Tensor;

bool is_enabled(int64_t kernel) {
  const at::Context& context = at::globalContext();
  switch (kernel) {
    case GG_ATTENTION_MATH: return context.userEnabledMathSDP();
    case GG_ATTENTION_FLASH: return context.userEnabledFlashSDP();
    case GG_ATTENTION_EFFICIENT: return context.userEnabledMemEfficientSDP();
    case GG_ATTENTION_CUDNN: return context.userEnabledCuDNNSDP();
    default: return false;
  }
}

gg_attention describe(const Tensor& query, const Tensor& key, const Tensor& value,
                      const std::optional<Tensor>& mask, double dropout, bool causal,
                      bool grouped) {
  const bool grad = at::GradMode::is_enabled();
  return {query.is_cuda() ? query.device().index() : -1,
          value_of(query),
          value_of(key),
          value_of(value),
          mask ? value_of(*mask) : gg_value{},
          dropout,
          causal,
          grouped,
          grad && (query.requires_grad() || key.requires_grad() || value.requires_grad()),
          grad && mask && mask->requires_grad(),
          at::globalContext().deterministicAlgorithms()};
}

const char* objection(int64_t kernel, const gg_attention& call) {
  if (!is_enabled(kernel)) return "it has been runtime disabled";
  return gg_attention_objection(static_cast<gg_attention_kernel>(kernel), &call);
}

int64_t choose_kernel(const Tensor& query, const Tensor& key, const Tensor& value,
                      const std::optional<Tensor>& mask, double dropout, bool causal,
                      std::optional<double>, bool grouped) {
  const gg_attention call = describe(query, key, value, mask, dropout, causal, grouped);
  gg_attention_compare_cards(&call);
  static std::once_flag once;
  std::call_once(once, [&] {
    if (gg_attention_prefers_cudnn(call.device))
      at::globalContext().setSDPPriorityOrder(
          {GG_ATTENTION_CUDNN, GG_ATTENTION_FLASH, GG_ATTENTION_EFFICIENT, GG_ATTENTION_MATH, 4});
  });
  for (const auto kernel : at::globalContext().sDPPriorityOrder())
    if (!objection(static_cast<int64_t>(kernel), call)) return static_cast<int64_t>(kernel);
  TORCH_WARN("Memory efficient kernel not used because: ", objection(GG_ATTENTION_EFFICIENT, call));
  TORCH_WARN("Flash attention kernel not used because: ", objection(GG_ATTENTION_FLASH, call));
  TORCH_WARN("cuDNN attention kernel not used because: ", objection(GG_ATTENTION_CUDNN, call));
  TORCH_CHECK(false, "No available kernel. Aborting execution.");
}

void offer_objection(const c10::OperatorHandle&, Stack* stack) {
  const auto at = torch::jit::last(*stack, 8);
  const char* why =
      objection(at[0].toInt(), describe(at[1].toTensor(), at[2].toTensor(), at[3].toTensor(),
                                        at[4].toOptional<Tensor>(), at[5].toDouble(),
                                        at[6].toBool(), at[7].toBool()));
  torch::jit::drop(*stack, 8);
  stack->emplace_back(why ? why : "");
}

}  // namespace

void install_attention_choice() {
  at::native::_fused_sdp_choice_stub.set_cuda_dispatch_ptr(choose_kernel);
  serve("_fused_sdp_choice", "", GG_KERNEL(choose_kernel));
  offer(
      "attention_objection(int kernel, Tensor query, Tensor key, Tensor value, Tensor? mask, float "
      "dropout, "
      "bool causal, bool grouped) -> str",
      offer_objection);
}

}  // namespace ghostgpu
