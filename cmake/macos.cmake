# A toolchain file: zig's Clang and linker for a Mac with Apple silicon. -DZIG= names the program.
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
set(CMAKE_C_COMPILER ${ZIG} cc -target aarch64-macos.14.0)
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES ZIG)
# CMake insists on this tool, but needs it only to change a library's paths as it is installed.
set(CMAKE_INSTALL_NAME_TOOL false)
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
# zig cannot link a bundle, so Python's extension becomes a plain library.
set(CMAKE_MODULE_LINKER_FLAGS_INIT -shared)
