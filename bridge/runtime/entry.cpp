// What Python calls, through ctypes. Each returns NULL, or the text of an error.
#include <ATen/Context.h>
#include <dlfcn.h>

#include "runtime.hpp"

namespace ghostgpu {

void* torch_symbol(const char* name) {
  Dl_info core;
  TORCH_CHECK(dladdr(reinterpret_cast<void*>(&c10::Dispatcher::realSingleton), &core));
  std::string path = core.dli_fname;
  path.replace(path.rfind("_cpu"), std::strlen("_cpu"), "_python");
  return dlsym(dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD), name);
}

namespace {

template <class Action>
const char* guarded(Action action) {
  static thread_local std::string message;
  // The dispatcher would warn about each kernel that we displace.
  struct Silence : c10::WarningHandler {
    void process(const c10::Warning&) override {}
  } silence;
  const c10::WarningUtils::WarningHandlerGuard quiet(&silence);
  try {
    action();
    return nullptr;
  } catch (const std::exception& error) {
    message = error.what();
    return message.c_str();
  }
}

}  // namespace

extern "C" GG_API const char* ghostgpu_install() {
  return guarded([] {
    install_runtime();
    install_operators();
    install_adapters();
    install_kernels();
    install_peers();
    install_profiler();
    if (gg_is_dry()) install_dry_host();
  });
}

extern "C" GG_API const char* ghostgpu_compute_on(const char* device) {
  return guarded([=] { compute_on(device); });
}

extern "C" GG_API const char* ghostgpu_serve(const char* name) {
  return guarded([=] { serve_foreign(name); });
}

// As torch.cuda.init() does. A forked child's first CUDA call then goes through torch.cuda, which
// says what is wrong.
extern "C" GG_API const char* ghostgpu_start() {
  return guarded([] {
    at::globalContext().lazyInitDevice(c10::kCUDA);
    if (void* notice = torch_symbol(
            "_ZN5torch5utils37register_fork_handler_for_device_initEN3c1010DeviceTypeE"))
      reinterpret_cast<void (*)(c10::DeviceType)>(notice)(c10::kCUDA);
  });
}

// Autograd makes its device threads once, at the first backward. If that came before the devices
// did, they have to be made again.
extern "C" GG_API const char* ghostgpu_start_autograd_threads() {
  return guarded([] {
    void* engine = torch_symbol("_ZN5torch8autograd6Engine18get_default_engineEv");
    void* start = torch_symbol("_ZN5torch8autograd6Engine20start_device_threadsEv");
    TORCH_CHECK(engine && start, "call ghostgpu.enable() before the first backward()");
    reinterpret_cast<void (*)(void*)>(start)(reinterpret_cast<void* (*)()>(engine)());
  });
}

}  // namespace ghostgpu
