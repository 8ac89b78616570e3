// Sparse and nested tensors, taken apart into dense ones and put together on another device.
#include <ATen/NestedTensorImpl.h>
#include <ATen/SparseCsrTensorImpl.h>
#include <ATen/SparseTensorImpl.h>

#include "operators.hpp"

namespace ghostgpu {
namespace {

template <class Impl>
Impl& as(const at::Tensor& tensor) {
  return *static_cast<Impl*>(tensor.unsafeGetTensorImpl());
}

at::Tensor buffer_of(const at::Tensor& nested) {
  return as<at::native::NestedTensorImpl>(nested).get_unsafe_storage_as_tensor();
}

void check_layout(const at::Tensor& tensor) {
  TORCH_CHECK_NOT_IMPLEMENTED(!tensor.is_quantized() && !tensor.is_mkldnn(),
                              "ghostgpu has no quantized CUDA tensors. Keep them on the CPU");
}

}  // namespace

void visit_parts(const at::Tensor& tensor, TensorVisitor visit) {
  if (is_dense(tensor)) return visit(tensor);
  check_layout(tensor);
  if (tensor.is_nested()) return visit(buffer_of(tensor));
  if (tensor.layout() == c10::kSparse) {
    visit(as<at::SparseTensorImpl>(tensor).indices());
    return visit(as<at::SparseTensorImpl>(tensor).values());
  }
  const auto& compressed = as<at::SparseCsrTensorImpl>(tensor);
  visit(compressed.compressed_indices());
  visit(compressed.plain_indices());
  visit(compressed.values());
}

void refill(const at::Tensor& tensor, const at::Tensor& source, TensorMap map) {
  if (source.layout() == c10::kSparse) {
    const auto& from = as<at::SparseTensorImpl>(source);
    auto& to = as<at::SparseTensorImpl>(tensor);
    to.raw_resize_(from.sparse_dim(), from.dense_dim(), source.sizes());
    to.set_indices_and_values_unsafe(map(from.indices()), map(from.values()));
    to.set_coalesced(from.coalesced());
  } else {
    const auto& from = as<at::SparseCsrTensorImpl>(source);
    as<at::SparseCsrTensorImpl>(tensor).set_member_tensors(map(from.compressed_indices()),
                                                           map(from.plain_indices()),
                                                           map(from.values()), source.sizes());
  }
}

at::Tensor rebuild(const at::Tensor& tensor, c10::Device device, TensorMap map) {
  check_layout(tensor);
  if (tensor.is_nested()) {
    const auto& from = as<at::native::NestedTensorImpl>(tensor);
    return at::detail::make_tensor<at::native::NestedTensorImpl>(
        map(buffer_of(tensor)), from.get_nested_sizes(), from.get_nested_strides(),
        from.get_storage_offsets());
  }
  const c10::DispatchKeySet keys(
      c10::computeDispatchKey(tensor.scalar_type(), tensor.layout(), device));
  const at::Tensor built =
      tensor.layout() == c10::kSparse
          ? at::Tensor(at::detail::make_tensor<at::SparseTensorImpl>(keys, tensor.dtype()))
          : at::Tensor(at::detail::make_tensor<at::SparseCsrTensorImpl>(
                keys, device, tensor.layout(), tensor.dtype()));
  // A COO tensor is born on the current device.
  built.unsafeGetTensorImpl()->device_opt_ = device;
  refill(built, tensor, map);
  return built;
}

}  // namespace ghostgpu
