// PyTorch's allocator slots: the device's, the pinned one, and the CPU's while a kernel runs.
#include <ATen/core/CachingHostAllocator.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/CachingDeviceAllocator.h>

#include "runtime.hpp"

namespace ghostgpu {
namespace {

constexpr uint8_t kPriority = 200;
constexpr size_t kSmallestScratch = 64 << 10;  // malloc serves smaller requests well

void free_block(void* address) {
  if (C10_UNLIKELY(c10::memoryProfilingEnabled())) return free_and_report(address);
  std::ignore = gg_cache_free(address);
}

void copy_stat(c10::CachingAllocator::Stat& to, const gg_stat& from) {
  to = {from.current, from.peak, from.allocated, from.freed};
}

void copy_stat(c10::CachingAllocator::DurationStat& to, const gg_duration_stat& from) {
  to = {from.total, from.max, from.min, from.count};
}

// In later releases a lazy clone is a plain copy, unless the allocator knows the block's stream.
template <class Base>
struct KnowingStreams : Base {};

template <class Base>
  requires requires(const Base& base) { base.allocation_stream_info(nullptr); }
struct KnowingStreams<Base> : Base {
  using Info = decltype(std::declval<Base>().allocation_stream_info(nullptr));
  Info allocation_stream_info(const void* address) const override {
    const gg_stream* stream = gg_cache_stream_of(address);
    return stream ? Info({wrap(stream), 0, false}) : std::nullopt;
  }
};

struct DeviceAllocator : KnowingStreams<c10::DeviceAllocator> {
  c10::DataPtr allocate(size_t size) override { return allocate_on(index_of(c10::kCUDA), size); }
  c10::DeleterFnPtr raw_deleter() const override { return free_block; }
  void copy_data(void* to, const void* from, size_t size) const override {
    check(gg_copy(current_stream(index_of(c10::kCUDA)), to, from, size));
  }
  bool initialized() override { return gg_cache_is_started(); }
  void emptyCache(c10::MempoolId_t) override { check(gg_cache_empty()); }
  void recordStream(const c10::DataPtr& data, c10::Stream stream) override {
    check(gg_cache_record_stream(data.get(), stream_of(stream)));
  }
  void resetAccumulatedStats(c10::DeviceIndex device) override {
    check(gg_cache_reset_stats(device, GG_RESET_ACCUMULATED));
  }
  void resetPeakStats(c10::DeviceIndex device) override {
    check(gg_cache_reset_stats(device, GG_RESET_PEAK));
  }
  std::pair<size_t, size_t> getMemoryInfo(c10::DeviceIndex device) override {
    uint64_t free = 0, total = 0;
    check(gg_memory_info(device, &free, &total));
    return {free, total};
  }
  c10::CachingDeviceAllocator::DeviceStats getDeviceStats(c10::DeviceIndex device) override {
    gg_cache_stats from;
    check(gg_cache_get_stats(device, &from));
    c10::CachingDeviceAllocator::DeviceStats to;
#define COPY_POOLED(name) \
  for (int kind = 0; kind < GG_POOL_KINDS; kind++) copy_stat(to.name[kind], from.name[kind]);
#define COPY_PLAIN(name) copy_stat(to.name, from.name);
#define COPY_COUNTER(name) to.name = from.name;
    GG_POOLED_STATS(COPY_POOLED)
    GG_PLAIN_STATS(COPY_PLAIN)
    GG_COUNTERS(COPY_COUNTER)
    to.max_split_size = from.max_split_size;
    return to;
  }
};

// To an extension it is a CUDAAllocator. The list of that class's own methods is written at build
// time, from its header: each has its place in the table, and is refused unless it is defined here.
#define ON_raw_alloc                                                                            \
  virtual void* raw_alloc(size_t size) {                                                        \
    return raw_alloc_with_stream(size, gg_stream_handle(current_stream(index_of(c10::kCUDA)))); \
  }
#define ON_raw_alloc_with_stream                                         \
  virtual void* raw_alloc_with_stream(size_t size, uintptr_t handle) {   \
    gg_stream* stream = nullptr;                                         \
    void* address = nullptr;                                             \
    check(gg_stream_from_handle(index_of(c10::kCUDA), handle, &stream)); \
    check(gg_cache_alloc(stream, size, &address));                       \
    return address;                                                      \
  }
#define ON_raw_delete \
  virtual void raw_delete(void* address) { check(gg_cache_free(address)); }
#define ON_recordStream \
  virtual void record(const c10::DataPtr& data, c10::Stream stream) { recordStream(data, stream); }
#define ON_isEnabled \
  virtual bool isEnabled() { return gg_cache_is_enabled(); }
#define ON_name \
  virtual std::string name() { return "native"; }
#define REFUSED(method)                                                                           \
  virtual void refuse_##method() {                                                                \
    TORCH_CHECK_NOT_IMPLEMENTED(false, "ghostgpu does not emulate CUDACachingAllocator::" #method \
                                       " for C++. Use torch.cuda.memory from Python");            \
  }

struct CudaAllocator final : DeviceAllocator {
#include "allocator_methods.inc"
};

struct PinnedAllocator final : at::HostAllocator {
  c10::DataPtr allocate(size_t size) override {
    void* address = nullptr;
    check(gg_pinned_alloc(size, &address));
    return {address, address, gg_pinned_free, c10::kCPU};
  }
  void copy_data(void* to, const void* from, size_t size) const override {
    default_copy_data(to, from, size);
  }
  bool record_event(void* address, void*, c10::Stream) override {
    return gg_memory_place(address) == GG_PINNED;
  }
  void empty_cache() override { check(gg_pinned_empty()); }
  void reset_accumulated_stats() override { gg_pinned_reset_stats(GG_RESET_ACCUMULATED); }
  void reset_peak_stats() override { gg_pinned_reset_stats(GG_RESET_PEAK); }
  at::HostStats get_stats() override {
    const gg_pinned_stats from = gg_pinned_get_stats();
    at::HostStats to;
    copy_stat(to.active_requests, from.active_requests);
    copy_stat(to.active_bytes, from.active_bytes);
    copy_stat(to.allocations, from.allocations);
    copy_stat(to.allocated_bytes, from.allocated_bytes);
    copy_stat(to.host_alloc_time, from.host_alloc_time);
    copy_stat(to.host_free_time, from.host_free_time);
    to.num_host_alloc = from.host_alloc_time.count;
    to.num_host_free = from.host_free_time.count;
    return to;
  }
};

struct ViewAllocator final : c10::Allocator {
  c10::DataPtr allocate(size_t size) override {
    TORCH_INTERNAL_ASSERT(HostScope::current());
    c10::DataPtr data = allocate_on(HostScope::current()->device(), size);
    data.unsafe_set_device(c10::kCPU);
    return data;
  }
  void copy_data(void* to, const void* from, size_t size) const override {
    default_copy_data(to, from, size);
  }
};

thread_local HostScope* host_scope = nullptr;
c10::Allocator* plain_allocator = nullptr;

void free_scratch(void* address) {
  if (host_scope && std::ranges::count(host_scope->expected, address, &ExpectedResult::address))
    return;
  if (!gg_scratch_free(address)) plain_allocator->raw_deallocate(address);
}

// Changes nothing for CPU tensors made outside a HostScope.
struct CpuAllocator final : c10::Allocator {
  c10::DataPtr allocate(size_t size) override {
    if (size < kSmallestScratch || !host_scope) return plain_allocator->allocate(size);
    return host_scope->allocate_scratch(size);
  }
  c10::DeleterFnPtr raw_deleter() const override { return free_scratch; }
  void copy_data(void* to, const void* from, size_t size) const override {
    default_copy_data(to, from, size);
  }
};

}  // namespace

c10::Allocator* device_allocator() {
  static auto* allocator = new CudaAllocator;
  return allocator;
}

c10::Allocator* pinned_allocator() {
  static auto* allocator = new PinnedAllocator;
  return allocator;
}

c10::Allocator* view_allocator() {
  static auto* allocator = new ViewAllocator;
  return allocator;
}

c10::DataPtr own_block(void* address, c10::DeviceIndex device) {
  if (C10_UNLIKELY(c10::memoryProfilingEnabled())) report_allocation(address);
  return {address, address, free_block, {c10::kCUDA, device}};
}

c10::DataPtr allocate_on(c10::DeviceIndex device, size_t size) {
  void* address = nullptr;
  check(gg_cache_alloc(current_stream(device), size, &address));
  return own_block(address, device);
}

HostScope::HostScope(c10::DeviceIndex device, RoomCheck check_room)
    : keys_(c10::DispatchKeySet(c10::DispatchKey::BackendSelect),
            c10::autograd_dispatch_keyset_with_ADInplaceOrView | c10::autocast_dispatch_keyset),
      outer_(std::exchange(host_scope, this)),
      device_(device),
      check_room_(check_room) {}

HostScope::~HostScope() { host_scope = outer_; }

HostScope* HostScope::current() { return host_scope; }

c10::DataPtr HostScope::allocate_scratch(size_t size) {
  for (const ExpectedResult& result : expected)
    if (result.turn == std::ssize(allocations) && result.size == size &&
        reinterpret_cast<uintptr_t>(result.address) % c10::gAlignment == 0)
      return {allocations.emplace_back(result.address), result.address, nullptr, c10::kCPU};
  if (check_room_ &&
      (!gg_cache_surely_fits(device_, size) || (gg_is_dry() && size > gg_dry_limit())))
    std::exchange(check_room_, nullptr)();
  void* address = nullptr;
  check(gg_scratch_alloc(size, &address));
  allocations.push_back(address);
  return {address, address, free_scratch, c10::kCPU};
}

// A graph's results lie in storages that take and lose the right to free their blocks.
extern "C" GG_API uintptr_t ghostgpu_storage_data(c10::StorageImpl* storage) {
  return reinterpret_cast<uintptr_t>(storage->_mutable_data_ptr_no_checks().get());
}

extern "C" GG_API uintptr_t ghostgpu_storage_owns(c10::StorageImpl* storage) {
  return storage->_mutable_data_ptr_no_checks().get_context() != nullptr;
}

extern "C" GG_API uintptr_t ghostgpu_own_storage(c10::StorageImpl* storage) {
  c10::DataPtr& data = storage->_mutable_data_ptr_no_checks();
  if (!data.get_context()) data = {data.get(), data.get(), free_block, data.device()};
  return 0;
}

extern "C" GG_API uintptr_t ghostgpu_disown_storage(c10::StorageImpl* storage) {
  c10::DataPtr& data = storage->_mutable_data_ptr_no_checks();
  data = {data.get(), data.device()};
  return 0;
}

// Once a later replay has overwritten them, using them raises `why`.
extern "C" GG_API uintptr_t ghostgpu_spoil_tensor(c10::TensorImpl* tensor, const char* why) {
  tensor->release_storage_and_set_meta_custom_data_ptr_error_msg_(why);
  return 0;
}

extern "C" GG_API uintptr_t ghostgpu_spoil_storage(c10::StorageImpl* storage, const char* why) {
  storage->release_data_and_set_meta_custom_data_ptr_error_msg_(why);
  return 0;
}

void install_allocators() {
  c10::SetAllocator(c10::kCUDA, device_allocator(), kPriority);
  at::setHostAllocator(c10::kCUDA, static_cast<at::HostAllocator*>(pinned_allocator()), kPriority);
  plain_allocator = c10::GetCPUAllocator();
  c10::SetCPUAllocator(new CpuAllocator, kPriority);
}

}  // namespace ghostgpu
