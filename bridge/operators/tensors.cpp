// Operators that make, resize or rebind storage. They act on the device tensor itself.
#include <ATen/Context.h>
#include <ATen/EmptyTensor.h>
#include <ATen/native/Resize.h>
#include <ATen/native/ResizeCommon.h>

#include "operators.hpp"

namespace ghostgpu {
namespace {

using c10::IntArrayRef;
using std::optional;

at::Tensor allocate_tensor(c10::DeviceIndex device, size_t size, c10::ScalarType dtype) {
  return tensor_over(allocate_on(device, size), size, dtype,
                     c10::DispatchKeySet(c10::DispatchKey::CUDA));
}

// torch.utils.deterministic.fill_uninitialized_memory
bool fills_new_memory() {
  return at::globalContext().deterministicAlgorithms() &&
         at::globalContext().deterministicFillUninitializedMemory();
}

at::Tensor filled_if_asked(at::Tensor tensor) {
  if (C10_UNLIKELY(gg_shakes()) && !gg_is_dry() &&
      !gg_stream_is_capturing(current_stream(tensor.device().index())))
    gg_shake_memory(tensor.storage().mutable_data(), tensor.storage().nbytes(),
                    tensor.scalar_type() == c10::kBool ? 1 : UINT8_MAX);
  if (C10_LIKELY(!fills_new_memory()) || !tensor.numel()) return tensor;
  // The CPU's empty() knows the value for each dtype.
  return tensor.fill_(tensor.new_empty({}, tensor.options().device(c10::kCPU)).item());
}

c10::DeviceIndex device_for(optional<c10::Device> device, optional<bool> pin_memory) {
  TORCH_CHECK(!pin_memory.value_or(false), "Only dense CPU tensors can be pinned");
  return index_of(device.value_or(c10::kCUDA));
}

at::Tensor empty(IntArrayRef sizes, optional<c10::ScalarType> dtype, optional<c10::Layout>,
                 optional<c10::Device> device, optional<bool> pin_memory,
                 optional<c10::MemoryFormat> format) {
  at::detail::check_size_nonnegative(sizes);
  const c10::ScalarType type = c10::dtype_or_default(dtype);
  const size_t size = at::detail::computeStorageNbytesContiguous(sizes, c10::elementSize(type));
  at::Tensor tensor = allocate_tensor(device_for(device, pin_memory), size, type);
  tensor.unsafeGetTensorImpl()->set_sizes_contiguous(sizes);
  if (format && format != c10::MemoryFormat::Contiguous)
    tensor.unsafeGetTensorImpl()->empty_tensor_restride(*format);
  return filled_if_asked(std::move(tensor));
}

at::Tensor empty_strided(IntArrayRef sizes, IntArrayRef strides, optional<c10::ScalarType> dtype,
                         optional<c10::Layout>, optional<c10::Device> device,
                         optional<bool> pin_memory) {
  at::detail::check_size_nonnegative(sizes);
  return filled_if_asked(
      empty_on(device_for(device, pin_memory), sizes, strides, c10::dtype_or_default(dtype)));
}

at::Tensor zero_tensor(IntArrayRef sizes, optional<c10::ScalarType> dtype, optional<c10::Layout>,
                       optional<c10::Device> device, optional<bool> pin_memory) {
  const c10::ScalarType type = c10::dtype_or_default(dtype);
  const size_t size = at::detail::computeStorageNbytesContiguous(sizes, c10::elementSize(type));
  const auto keys = c10::DispatchKeySet(c10::DispatchKey::CUDA).add(c10::DispatchKey::ZeroTensor);
  at::Tensor tensor =
      tensor_over(own_block(nullptr, device_for(device, pin_memory)), size, type, keys);
  tensor.unsafeGetTensorImpl()->set_sizes_contiguous(sizes);
  return tensor;
}

// Sets a geometry, and grows the storage if it is too small for that.
void reshape_in_place(const at::Tensor& self, IntArrayRef sizes, IntArrayRef strides) {
  c10::TensorImpl* impl = self.unsafeGetTensorImpl();
  const size_t item = self.itemsize(), offset = self.storage_offset();
  const size_t size = strides.data()
                          ? at::detail::computeStorageNbytes(sizes, strides, item, offset)
                          : at::detail::computeStorageNbytesContiguous(sizes, item, offset);
  const bool empty = std::find(sizes.begin(), sizes.end(), 0) != sizes.end();
  if (!empty && size > self.storage().nbytes()) resize_storage(self.storage(), size);
  if (strides.data())
    impl->set_sizes_and_strides(sizes, strides);
  else
    impl->set_sizes_contiguous(sizes);
}

const at::Tensor& resize_(const at::Tensor& self, IntArrayRef sizes,
                          optional<c10::MemoryFormat> format) {
  const auto old_size = static_cast<int64_t>(self.storage().nbytes());
  at::detail::check_size_nonnegative(sizes);
  if (self.sizes() != sizes) reshape_in_place(self, sizes, {});
  if (format) {
    TORCH_CHECK(format != c10::MemoryFormat::Preserve, "Unsupported memory format", *format);
    self.unsafeGetTensorImpl()->empty_tensor_restride(*format);
  }
  if (fills_new_memory()) at::native::fill_resize_deterministic_(self, old_size);
  return self;
}

at::Tensor& set_storage(at::Tensor& self, c10::Storage storage, int64_t offset, IntArrayRef sizes,
                        IntArrayRef strides) {
  at::native::checkSetStorage(self, std::move(storage), offset, sizes, strides, false);
  self.unsafeGetTensorImpl()->set_storage_offset(offset);
  reshape_in_place(self, sizes, strides);
  return self;
}

at::Tensor& set_nothing(at::Tensor& self) {
  return set_storage(self, allocate_tensor(self.device().index(), 0, self.scalar_type()).storage(),
                     0, {0}, {});
}

void record_stream(at::Tensor& self, c10::Stream stream) {
  check(gg_cache_record_stream(self.storage().data(), stream_of(stream)));
}

}  // namespace

at::Tensor tensor_over(c10::DataPtr data, size_t size, c10::ScalarType dtype,
                       c10::DispatchKeySet keys) {
  c10::Allocator* resizer = data.device().is_cuda() ? device_allocator() : nullptr;
  c10::Storage storage({}, size, std::move(data), resizer, resizer != nullptr);
  return at::detail::make_tensor<c10::TensorImpl>(std::move(storage), keys,
                                                  c10::scalarTypeToTypeMeta(dtype));
}

at::Tensor empty_on(c10::DeviceIndex device, IntArrayRef sizes, IntArrayRef strides,
                    c10::ScalarType dtype) {
  at::Tensor tensor = allocate_tensor(
      device, at::detail::computeStorageNbytes(sizes, strides, c10::elementSize(dtype)), dtype);
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, strides);
  return tensor;
}

void resize_storage(const c10::Storage& storage, size_t size) {
  TORCH_CHECK(storage.resizable(), "Trying to resize storage that is not resizable");
  const c10::DeviceIndex device = storage.device().index();
  c10::DataPtr data = allocate_on(device, size);
  if (storage.data())
    check(gg_copy(current_stream(device), data.get(), storage.data(),
                  std::min(size, storage.nbytes())));
  storage.set_data_ptr_noswap(std::move(data));
  storage.set_nbytes(size);
}

void install_tensors() {
  serve("empty", "memory_format", GG_KERNEL(empty));
  serve("empty_strided", "", GG_KERNEL(empty_strided));
  serve("_efficientzerotensor", "", GG_KERNEL(zero_tensor));
  serve("resize_", "", GG_KERNEL(resize_));
  serve("set_", "source_Storage_storage_offset", GG_KERNEL(set_storage));
  serve("set_", "", GG_KERNEL(set_nothing));
  serve("record_stream", "", GG_KERNEL(record_stream));
  offer("resize_storage(Tensor alias, int size) -> ()",
        [](const c10::OperatorHandle&, Stack* stack) {
          const int64_t size = torch::jit::pop(*stack).toInt();
          resize_storage(torch::jit::pop(*stack).toTensor().storage(), size);
        });
}

}  // namespace ghostgpu
