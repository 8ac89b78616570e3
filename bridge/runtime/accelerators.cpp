// PyTorch allows one accelerator, and a machine with a CUDA card has no other. So the hooks of
// those that this build may have, such as a Mac's MPS, are rebuilt in place as those of a build
// without.
#include <ATen/detail/HIPHooksInterface.h>
#include <ATen/detail/HPUHooksInterface.h>
#include <ATen/detail/MPSHooksInterface.h>
#include <ATen/detail/MTIAHooksInterface.h>
#include <ATen/detail/XPUHooksInterface.h>

#include "runtime.hpp"

namespace ghostgpu {
namespace {

template <class Interface>
void hide(const Interface& hooks) {
  new (const_cast<Interface*>(&hooks)) Interface;
}

}  // namespace

void hide_other_accelerators() {
  hide(at::detail::getMPSHooks());
  hide(at::detail::getXPUHooks());
  hide(at::detail::getHIPHooks());
  hide(at::detail::getHPUHooks());
  hide(at::detail::getMTIAHooks());
}

}  // namespace ghostgpu
