#include <ATen/EmptyTensor.h>

#include "operators.hpp"

namespace ghostgpu {
namespace {

c10::Storage borrow(const c10::Storage& storage) {
  void* data = const_cast<void*>(storage.data());
  return {
      {}, storage.nbytes(), c10::DataPtr(data, c10::kCPU), view_allocator(), storage.resizable()};
}

bool same_geometry(const at::Tensor& a, const at::Tensor& b) {
  return a.sizes() == b.sizes() && a.strides() == b.strides() &&
         a.storage_offset() == b.storage_offset();
}

void set_geometry(const at::Tensor& tensor, const at::Tensor& like) {
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(like.sizes(), like.strides(),
                                                      like.storage_offset());
}

}  // namespace

at::Tensor alias_in(c10::Storage storage, const at::Tensor& like) {
  const c10::DeviceType type = storage.device_type();
  c10::DispatchKeySet keys(type == c10::kCPU    ? c10::DispatchKey::CPU
                           : type == c10::kCUDA ? c10::DispatchKey::CUDA
                                                : c10::DispatchKey::Meta);
  if (like._is_zerotensor()) keys = keys.add(c10::DispatchKey::ZeroTensor);
  at::Tensor alias =
      at::detail::make_tensor<c10::TensorImpl>(std::move(storage), keys, like.dtype());
  set_geometry(alias, like);
  if (like.is_conj()) alias._set_conj(true);
  if (like.is_neg()) alias._set_neg(true);
  return alias;
}

c10::Storage Views::lower_storage(const at::Tensor& tensor) {
  const c10::Storage& storage = tensor.storage();
  for (const auto& known : storages_)
    if (known.device.is_alias_of(storage)) return known.host;
  if (kind_ == kBorrowed) {
    pair(storage, borrow(storage));
  } else if (kind_ == kShapes) {
    pair(storage, {{}, storage.sym_nbytes(), c10::GetAllocator(c10::kMeta), true});
  } else {
    const HostScope scope(device_);
    const auto items =
        static_cast<int64_t>((storage.nbytes() + tensor.itemsize() - 1) / tensor.itemsize());
    const at::Tensor filled = at::detail::empty_cpu({items}, tensor.scalar_type());
    pair(storage, (kind_ == kOnes ? filled.fill_(1) : filled.zero_()).storage());
    filled.storage().set_nbytes(storage.nbytes());
  }
  return storages_.back().host;
}

at::Tensor Views::view_of(const at::Tensor& tensor) const {
  for (const auto& known : tensors_)
    if (known.device.is_same(tensor)) return known.host;
  return {};
}

at::Tensor Views::lower(const at::Tensor& tensor) {
  if (!tensor.is_cuda()) return tensor;
  at::Tensor view = view_of(tensor);
  if (view.defined()) return view;
  if (is_dense(tensor)) {
    // A kernel would follow a null pointer here, where a card would fault.
    TORCH_CHECK(tensor.storage().data() || !tensor.numel() || tensor._is_zerotensor(),
                "The tensor has a non-zero number of elements, but its data is not allocated yet.");
    view = alias_in(lower_storage(tensor), tensor);
  } else {
    view = rebuild(tensor, c10::kCPU, [&](const at::Tensor& part) { return lower(part); });
  }
  tensors_.push_back({tensor, view});
  return view;
}

void Views::pair(c10::Storage on_device, c10::Storage on_host) {
  storages_.push_back({std::move(on_device), std::move(on_host)});
}

bool Views::sync_resized() {
  bool resized = false;
  for (const auto& [device, host] : storages_) {
    if (kind_ != kBorrowed) {
      if (host.nbytes() > device.nbytes()) resize_storage(device, host.nbytes());
    } else if (host.data() != device.data()) {
      c10::DataPtr grown = host.set_data_ptr(c10::DataPtr(host.mutable_data(), c10::kCPU));
      grown.unsafe_set_device(device.device());
      device.set_data_ptr_noswap(std::move(grown));
      device.set_nbytes(host.nbytes());
    }
  }
  for (const auto& [device, host] : tensors_) {
    if (!is_dense(device)) continue;
    if (!same_geometry(device, host)) {
      set_geometry(device, host);
      resized = true;
    }
    if (host.is_conj() != device.is_conj()) device._set_conj(host.is_conj());
  }
  return resized;
}

const c10::Storage* Views::lifted(const c10::Storage& host) const {
  for (const auto& known : storages_)
    if (known.host.is_alias_of(host)) return &known.device;
  return nullptr;
}

void Views::collect_new(const at::Tensor& result, c10::SmallVectorImpl<c10::Storage>& found) const {
  visit_parts(result, [&](const at::Tensor& part) {
    const auto is_it = [&](const c10::Storage& storage) {
      return storage.is_alias_of(part.storage());
    };
    if (!lifted(part.storage()) && std::none_of(found.begin(), found.end(), is_it))
      found.push_back(part.storage());
  });
}

at::Tensor Views::lift(const at::Tensor& result) const {
  for (const auto& known : tensors_)
    if (known.host.is_same(result)) return known.device;
  if (is_dense(result)) return alias_in(*lifted(result.storage()), result);
  return rebuild(result, {c10::kCUDA, device_}, [&](const at::Tensor& part) { return lift(part); });
}

void Views::sync_written(const at::Tensor& tensor) const {
  const at::Tensor view = view_of(tensor);
  if (!view.defined() || tensor.is_nested()) return;
  if (!is_dense(tensor)) {
    refill(tensor, view, [&](const at::Tensor& part) { return lift(part); });
  } else if (const c10::Storage& storage = *lifted(view.storage());
             !storage.is_alias_of(tensor.storage())) {
    tensor.unsafeGetTensorImpl()->set_storage_keep_dtype(storage);
  }
}

}  // namespace ghostgpu
