// The fused LSTM and GRU cells, which PyTorch's recurrent layers call on CUDA without cuDNN.
// Each saves a workspace: the LSTM its four gates, the GRU its three gates, hx and the hidden term.
#include <ATen/ops/cat.h>

#include "adapters.hpp"

namespace ghostgpu {
namespace {

at::Tensor biased(const Arguments& arguments, const char* gates, const char* bias) {
  const at::Tensor added = arguments.tensor(bias);
  return added.defined() ? arguments.tensor(gates).add(added) : arguments.tensor(gates);
}

at::Tensor sigmoid_slope(const at::Tensor& y) { return y.neg().add_(1).mul_(y); }

at::Tensor tanh_slope(const at::Tensor& y) { return y.square().neg_().add_(1); }

at::Tensor bias_grad(const Arguments& arguments, const at::Tensor& of_gates) {
  return arguments["has_bias"].toBool() ? of_gates.sum(0) : at::Tensor();
}

Stack lstm_cell(const Arguments& arguments) {
  const at::Tensor gates = biased(arguments, "input_gates", "input_bias")
                               .add(biased(arguments, "hidden_gates", "hidden_bias"));
  const auto gate = gates.chunk(4, 1);
  const at::Tensor cell =
      gate[1].sigmoid_().mul(arguments.tensor("cx")).addcmul_(gate[0].sigmoid_(), gate[2].tanh_());
  return {cell.tanh().mul_(gate[3].sigmoid_()), cell, gates};
}

Stack lstm_cell_backward(const Arguments& arguments) {
  at::Tensor of_hidden = arguments.tensor("grad_hy");
  const at::Tensor given = arguments.tensor("grad_cy"), squashed = arguments.tensor("cy").tanh();
  if (!of_hidden.defined() && !given.defined()) return {at::Tensor(), at::Tensor(), at::Tensor()};
  if (!of_hidden.defined()) of_hidden = squashed.new_zeros(squashed.sizes());
  const auto gate = arguments.tensor("workspace").chunk(4, 1);
  const at::Tensor of_cell = tanh_slope(squashed).mul_(gate[3]).mul_(of_hidden);
  if (given.defined()) of_cell.add_(given);
  const at::Tensor of_gates =
      at::cat({sigmoid_slope(gate[0]).mul_(gate[2]).mul_(of_cell),
               sigmoid_slope(gate[1]).mul_(arguments.tensor("cx")).mul_(of_cell),
               tanh_slope(gate[2]).mul_(gate[0]).mul_(of_cell),
               sigmoid_slope(gate[3]).mul_(squashed).mul_(of_hidden)},
              1);
  return {of_gates, of_cell.mul_(gate[1]), bias_grad(arguments, of_gates)};
}

Stack gru_cell(const Arguments& arguments) {
  const auto input = biased(arguments, "input_gates", "input_bias").chunk(3, 1);
  const auto hidden = biased(arguments, "hidden_gates", "hidden_bias").chunk(3, 1);
  const at::Tensor reset = input[0].add(hidden[0]).sigmoid_(),
                   update = input[1].add(hidden[1]).sigmoid_();
  const at::Tensor fresh = input[2].addcmul(reset, hidden[2]).tanh_(),
                   previous = arguments.tensor("hx");
  return {fresh.addcmul(update, previous.sub(fresh)),
          at::cat({reset, update, fresh, previous, hidden[2]}, 1)};
}

Stack gru_cell_backward(const Arguments& arguments) {
  const at::Tensor grad = arguments.tensor("grad_hy");
  const auto saved = arguments.tensor("workspace").chunk(5, 1);
  const at::Tensor &reset = saved[0], &update = saved[1], &fresh = saved[2];
  const at::Tensor of_fresh = update.neg().add_(1).mul_(grad).mul_(tanh_slope(fresh));
  const at::Tensor of_update = sigmoid_slope(update).mul_(saved[3].sub(fresh)).mul_(grad);
  const at::Tensor of_reset = sigmoid_slope(reset).mul_(saved[4]).mul_(of_fresh);
  const at::Tensor of_input = at::cat({of_reset, of_update, of_fresh}, 1);
  const at::Tensor of_hidden = at::cat({of_reset, of_update, of_fresh.mul(reset)}, 1);
  return {of_input, of_hidden, update.mul(grad), bias_grad(arguments, of_input),
          bias_grad(arguments, of_hidden)};
}

}  // namespace

void install_recurrent() {
  adapt("_thnn_fused_lstm_cell", "", lstm_cell);
  adapt("_thnn_fused_lstm_cell_backward_impl", "", lstm_cell_backward);
  adapt("_thnn_fused_gru_cell", "", gru_cell);
  adapt("_thnn_fused_gru_cell_backward", "", gru_cell_backward);
}

}  // namespace ghostgpu
