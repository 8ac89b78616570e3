// Operators that only CUDA has, written with CPU operators.
#pragma once

#include "bridge.hpp"

namespace ghostgpu {

// Half precision as float32, in which CUDA's fused kernels compute. Anything else as it is.
inline at::Tensor wide(const at::Tensor& tensor) {
  return tensor.defined() && tensor.is_floating_point() && tensor.itemsize() < 4
             ? tensor.to(c10::kFloat)
             : tensor;
}

// Rotary embedding of [position, head, feature], by tables with a row for each position, or one.
at::Tensor rotated(const at::Tensor& items, const at::Tensor& cos, const at::Tensor& sin,
                   bool is_interleaved);

void install_algebra();
void install_attention();
void install_attention_choice();
void install_flash_attn();
void install_flash_layers();
void install_jiterator();
void install_recurrent();
void install_statistics();

}  // namespace ghostgpu
