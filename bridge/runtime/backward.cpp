// Keeps backward on the caller's thread, if it would run none of the program's own code.
#include <ATen/SavedTensorHooks.h>
#include <c10/core/AutogradState.h>
#include <c10/util/flat_hash_map.h>
#include <torch/csrc/autograd/function.h>

#include "runtime.hpp"

namespace ghostgpu {
namespace {

using torch::autograd::Node;

// A node does not list its saved tensors. But PyTorch ignores all hooks until Python has set some.
bool has_had_saving_hooks() {
  using Hooks = at::SavedTensorDefaultHooks;
  auto& stack = const_cast<at::impl::SavedTensorDefaultHooksTLS&>(Hooks::get_tls_state()).stack;
  stack.emplace(c10::SafePyObject(nullptr, nullptr), c10::SafePyObject(nullptr, nullptr));
  const bool answer = Hooks::get_hooks(/*ignore_is_tracing=*/true).has_value();
  stack.pop();
  return answer;
}

bool is_pytorchs(const Node& node) {
  const std::string_view type = typeid(node).name();
  return type.starts_with("N5torch8autograd9generated") ||
         type == "N5torch8autograd14AccumulateGradE" || type == "N5torch8autograd13CopyBackwardsE";
}

bool runs_only_pytorch(Node& node) {
  for (size_t i = 0; i < node.num_inputs(); i++) {
    const auto& input = node.input_metadata(i);
    if (input.is_tensor_subclass() || input.device().index() > 0) return false;
  }
  return is_pytorchs(node) && node.pre_hooks().empty() && node.post_hooks().empty() &&
         node.tensor_pre_hooks().empty() && !node.tensor_post_acc_grad_hooks();
}

bool all_run_only_pytorch(Node* root) {
  ska::flat_hash_set<Node*> seen;
  for (std::vector<Node*> left{root}; !left.empty();) {
    Node* node = left.back();
    left.pop_back();
    if (!node || !seen.insert(node).second) continue;
    if (!runs_only_pytorch(*node)) return false;
    for (const auto& edge : node->next_edges()) left.push_back(edge.function.get());
  }
  return true;
}

}  // namespace

// If this says yes, ghostgpu_end_backward must follow.
extern "C" GG_API bool ghostgpu_begin_backward(c10::TensorImpl* output) {
  const auto* meta = static_cast<torch::autograd::AutogradMeta*>(output->autograd_meta());
  auto& state = c10::AutogradState::get_tls_state();
  const bool has_modes =
      c10::impl::tls_local_dispatch_key_set().included_ != c10::default_included_set;
  // A view's node is made again when it is asked for.
  const bool has_node = output->is_cuda() && meta && meta->grad_fn_ && !meta->is_view_;
  if (!has_node || has_modes || !state.get_multithreading_enabled() || at::hasCallbacks() ||
      has_had_saving_hooks() || !all_run_only_pytorch(meta->grad_fn_.get()) || !gg_backward_begin())
    return false;
  state.set_multithreading_enabled(false);
  return true;
}

extern "C" GG_API void ghostgpu_end_backward() {
  c10::AutogradState::get_tls_state().set_multithreading_enabled(true);
  gg_backward_end();
}

extern "C" GG_API void ghostgpu_lend_handle() { gg_blas_lend_handle(); }

}  // namespace ghostgpu
