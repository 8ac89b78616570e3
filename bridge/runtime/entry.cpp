// What Python calls, through ctypes. Each returns NULL, or the text of an error.
#include <dlfcn.h>

#include "bridge.hpp"

namespace ghostgpu {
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
    if (install_kernels) install_kernels();
  });
}

extern "C" GG_API const char* ghostgpu_serve(const char* name) {
  return guarded([=] { serve_foreign(name); });
}

// Autograd makes its device threads once, at the first backward. If that came before the devices
// did, they have to be made again. The engine's header would double the time of the build.
extern "C" GG_API const char* ghostgpu_start_autograd_threads() {
  return guarded([] {
    Dl_info torch;
    TORCH_CHECK(dladdr(reinterpret_cast<void*>(&c10::Dispatcher::realSingleton), &torch));
    void* library = dlopen(torch.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    void* engine = dlsym(library, "_ZN5torch8autograd6Engine18get_default_engineEv");
    void* start = dlsym(library, "_ZN5torch8autograd6Engine20start_device_threadsEv");
    TORCH_CHECK(engine && start, "call ghostgpu.enable() before the first backward()");
    reinterpret_cast<void (*)(void*)>(start)(reinterpret_cast<void* (*)()>(engine)());
  });
}

}  // namespace ghostgpu
