#include "bridge.hpp"

namespace ghostgpu {
namespace {

// RaceError is a Python class. An operator written in Python raises it, and PyTorch then carries it
// through its own frames and threads.
void raise_race(const char* message) {
  const auto op = c10::Dispatcher::singleton().findSchemaOrThrow("ghostgpu::raise_race", "");
  Stack stack{message};
  op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), &stack);
}

}  // namespace

void fail(gg_status status) {
  const std::string message = gg_explain(status);
  const c10::SourceLocation here{__func__, __FILE__, __LINE__};
  if (status == GG_ERR_RACE) raise_race(message.c_str());
  if (gg_is_accelerator_error(status))
    throw c10::AcceleratorError(here, gg_status_cuda_code(status), message);
  TORCH_CHECK_WITH(OutOfMemoryError, status != GG_ERR_DEVICE_MEMORY, message);
  TORCH_CHECK_NOT_IMPLEMENTED(status != GG_ERR_UNSUPPORTED, message);
  TORCH_CHECK(false, message);
}

}  // namespace ghostgpu
