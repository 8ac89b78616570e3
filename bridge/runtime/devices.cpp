// The device guard and the hooks, through which PyTorch's device-neutral code reaches CUDA.
#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include "runtime.hpp"

namespace ghostgpu {

c10::DeviceIndex index_of(c10::Device device) {
  if (device.has_index()) return device.index();
  int index = 0;
  check(gg_device_get(&index));
  return static_cast<c10::DeviceIndex>(index);
}

gg_stream* current_stream(c10::DeviceIndex device) {
  gg_stream* stream = nullptr;
  check(gg_stream_current(device, &stream));
  return stream;
}

gg_stream* stream_of(const c10::Stream& stream) {
  gg_stream* found = nullptr;
  check(gg_stream_from_handle(index_of(stream.device()), stream.id(), &found));
  return found;
}

c10::Stream wrap(const gg_stream* stream) {
  const c10::Device device(c10::kCUDA, static_cast<c10::DeviceIndex>(gg_stream_device(stream)));
  return c10::Stream(c10::Stream::UNSAFE, device,
                     static_cast<c10::StreamId>(gg_stream_handle(stream)));
}

void note_wait() {
  const int mode = gg_sync_debug_mode();
  TORCH_CHECK(mode != 2, "called a synchronizing CUDA operation");
  if (mode == 1) {
    TORCH_WARN("called a synchronizing CUDA operation");
  }
}

void wait_for(gg_stream* stream) {
  check_last_launch();
  note_wait();
  check(gg_stream_synchronize(stream));
}

namespace {

using c10::Device;
using c10::DeviceIndex;
using c10::Stream;

gg_event* event_of(void* event) { return static_cast<gg_event*>(event); }

// Methods without `override` exist only in later releases.
struct Guard final : c10::impl::DeviceGuardImplInterface {
  c10::DeviceType type() const override { return c10::kCUDA; }
  DeviceIndex deviceCount() const noexcept override {
    return static_cast<DeviceIndex>(gg_device_count());
  }
  Device getDevice() const override { return {c10::kCUDA, index_of(c10::kCUDA)}; }
  void setDevice(Device device) const override { check(gg_device_set(index_of(device))); }
  void uncheckedSetDevice(Device device) const noexcept override {
    std::ignore = gg_device_set(device.index());
  }
  Device exchangeDevice(Device device) const override {
    int previous = 0;
    check(gg_device_exchange(index_of(device), &previous));
    return {c10::kCUDA, static_cast<DeviceIndex>(previous)};
  }
  void synchronizeDevice(DeviceIndex device) const override {
    check(gg_device_synchronize(index_of({c10::kCUDA, device})));
  }

  Stream getStream(Device device) const override {
    TORCH_CHECK(!gg_device_count() || device.index() < gg_device_count(), "Device index value ",
                +device.index(), " is out of index range [0, ", gg_device_count(), ")");
    return wrap(current_stream(index_of(device)));
  }
  Stream getDefaultStream(Device device) const override {
    return Stream(Stream::DEFAULT, Device(c10::kCUDA, index_of(device)));
  }
  Stream getNewStream(Device device, int priority) const override {
    gg_stream* stream = nullptr;
    check(gg_stream_from_pool(index_of(device), priority, &stream));
    return wrap(stream);
  }
  Stream getStreamFromGlobalPool(Device device, bool urgent) const override {
    return getNewStream(device, urgent ? GG_HIGHEST_PRIORITY : 0);
  }
  Stream exchangeStream(Stream stream) const override {
    const Stream previous = getStream(stream.device());
    gg_stream_make_current(stream_of(stream));
    return previous;
  }
  bool queryStream(const Stream& stream) const override {
    bool idle = false;
    check(gg_stream_query(stream_of(stream), &idle));
    return idle;
  }
  void synchronizeStream(const Stream& stream) const override { wait_for(stream_of(stream)); }
  void* getStreamNativeHandle(const Stream stream) const {
    return reinterpret_cast<void*>(stream.id());
  }
  bool isStreamCapturing(const Stream& stream) const { return getStreamCaptureId(stream) != 0; }
  uint64_t getStreamCaptureId(const Stream& stream) const {
    return gg_stream_capture_id(stream_of(stream));
  }
  void waitStream(const Stream& waiter, const Stream& source) const {
    check(gg_stream_wait_stream(stream_of(waiter), stream_of(source)));
  }
  void recordDataPtrOnStream(const c10::DataPtr& data, const Stream& stream) const override {
    check(gg_cache_record_stream(data.get(), stream_of(stream)));
  }

  void record(void** event, const Stream& stream, DeviceIndex device,
              c10::EventFlag) const override {
    TORCH_CHECK(device == -1 || device == stream.device_index(), "Event device index ", int{device},
                " does not match recording stream's device index ", int{stream.device_index()},
                ".");
    if (!*event) check(gg_event_create(reinterpret_cast<gg_event**>(event)));
    check(gg_event_record(event_of(*event), stream_of(stream)));
  }
  void destroyEvent(void* event, DeviceIndex) const noexcept override {
    gg_event_destroy(event_of(event));
  }
  void block(void* event, const Stream& stream) const override {
    if (event) check(gg_stream_wait_event(stream_of(stream), event_of(event)));
  }
  bool queryEvent(void* event) const override {
    bool complete = true;
    if (event) check(gg_event_query(event_of(event), &complete));
    return complete;
  }
  void synchronizeEvent(void* event) const override {
    if (event) check(gg_event_synchronize(event_of(event)));
  }
  double elapsedTime(void* start, void* end, DeviceIndex) const override {
    TORCH_CHECK(start && end, "Both events must be recorded before calculating elapsed time.");
    double milliseconds = 0;
    check(gg_event_elapsed(event_of(start), event_of(end), &milliseconds));
    return milliseconds;
  }
};

std::array<std::optional<int64_t>, GG_MAX_DEVICES> most_fft_plans;

// The hooks of the build itself. They are only a vtable pointer.
void* built_in_hooks = nullptr;

// PyTorch's C++ is told that there is no cuDNN, so that its composite operators choose the native
// kernels, which have CPU counterparts.
struct Hooks final : at::CUDAHooksInterface {
  void init() const override {
    std::ignore = current_stream(0);  // fails without a usable device
  }
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return hasCUDA(); }
  bool hasCUDA() const override { return gg_device_count() > 0; }
  bool hasCUDART() const override { return true; }
  bool hasCuSOLVER() const override { return true; }
  bool hasCuBLASLt() const override { return true; }
  int getNumGPUs() const override { return gg_device_count(); }
  DeviceIndex deviceCount() const override { return static_cast<DeviceIndex>(gg_device_count()); }
  DeviceIndex current_device() const override { return getCurrentDevice(); }
  DeviceIndex getCurrentDevice() const override {
    return hasCUDA() ? index_of(c10::kCUDA) : DeviceIndex{-1};
  }
  bool hasPrimaryContext(DeviceIndex device) const override {
    return gg_device_has_context(device);
  }
  void deviceSynchronize(DeviceIndex device) const override {
    check(gg_device_synchronize(index_of({c10::kCUDA, device})));
  }
  const at::Generator& getDefaultGenerator(DeviceIndex device) const override {
    return default_generator(index_of({c10::kCUDA, device}));
  }
  at::Generator getNewGenerator(DeviceIndex device) const override {
    refuse_in_capture("construct a new CUDAGeneratorImpl");
    return new_generator(device);
  }
  c10::Allocator* getCUDADeviceAllocator() const override { return device_allocator(); }
  c10::Allocator* getPinnedMemoryAllocator() const override { return pinned_allocator(); }
  bool isPinnedPtr(const void* data) const override { return gg_memory_place(data) == GG_PINNED; }
  Device getDeviceFromPtr(void* data) const override {
    const int place = gg_memory_place(data);
    TORCH_CHECK(
        place != GG_PAGEABLE,
        "The specified pointer resides on host memory and is not registered with any CUDA device.");
    return {c10::kCUDA, static_cast<DeviceIndex>(std::max(place, 0))};
  }
  // No plans are made, so the cache is always empty and only its setting is kept.
  int64_t cuFFTGetPlanCacheMaxSize(DeviceIndex device) const override {
    return most_fft_plans.at(device).value_or(4096);
  }
  void cuFFTSetPlanCacheMaxSize(DeviceIndex device, int64_t most) const override {
    most_fft_plans.at(device) = most;
  }
  int64_t cuFFTGetPlanCacheSize(DeviceIndex) const override { return 0; }
  void cuFFTClearPlanCache(DeviceIndex) const override {}
  // Its table loads the driver by name, and so finds ours.
  const at::cuda::NVRTC& nvrtc() const override {
    return reinterpret_cast<const at::CUDAHooksInterface*>(&built_in_hooks)->nvrtc();
  }
  std::string showConfig() const override { return "  - CUDA is emulated by ghostgpu\n"; }
};

}  // namespace

void install_runtime() {
  c10::impl::registerDeviceGuard(c10::kCUDA, new Guard);
  install_allocators();
  hide_other_accelerators();
  // `import torch` has cached the hooks object, so it is rebuilt in place.
  static_assert(sizeof(Hooks) == sizeof built_in_hooks);
  void* hooks = const_cast<at::CUDAHooksInterface*>(&at::detail::getCUDAHooks());
  built_in_hooks = *static_cast<void**>(hooks);
  new (hooks) Hooks;
}

}  // namespace ghostgpu
