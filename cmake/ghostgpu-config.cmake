# Defines ghostgpu::ghostgpu, the shared library, and ghostgpu::static.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include("${CMAKE_CURRENT_LIST_DIR}/ghostgpu-targets.cmake")
