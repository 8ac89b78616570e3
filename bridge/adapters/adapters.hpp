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

void install_algebra();
void install_attention();
void install_jiterator();
void install_recurrent();
void install_statistics();

}  // namespace ghostgpu
