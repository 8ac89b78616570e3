#pragma once

#include "bridge.hpp"

namespace ghostgpu {

c10::Allocator* pinned_allocator();
void install_allocators();

}  // namespace ghostgpu
