cmake_minimum_required(VERSION 3.20)
project(ghostgpu VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "CUDA-like devices, served from host memory")

option(GHOSTGPU_TESTS "Build the core's tests (needs cmocka)" OFF)
option(GHOSTGPU_FUZZER "With the tests, build the fuzzer (needs Clang and -fsanitize=address)" OFF)
option(GHOSTGPU_ASSERTIONS "Check the core's own state, as its tests and Debug builds do" OFF)
option(GHOSTGPU_WERROR "Treat warnings as errors" OFF)
option(GHOSTGPU_POSIX "Use none of Linux's own calls, also on Linux" OFF)
option(GHOSTGPU_BASELINE "Leave out the AVX2 and AVX-512 loops, which are slow to compile" OFF)
option(GHOSTGPU_STAND_INS "With the tests, also build what stands in for NVIDIA's libraries" ON)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers
                    $<$<BOOL:${GHOSTGPU_WERROR}>:-Werror>)

find_package(Threads REQUIRED)

# The objects are kept apart so that the tests can reach functions that the library hides.
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/*.c)
list(FILTER core_sources EXCLUDE REGEX "/src/cuda/(blas|driver|forwarding|jitlink|nvml|nvrtc|plugins|runtime|smi)/")
add_library(ghostgpu_objects OBJECT ${core_sources})
target_include_directories(ghostgpu_objects PUBLIC include src)
set(system_libraries Threads::Threads m ${CMAKE_DL_LIBS})
target_link_libraries(ghostgpu_objects PUBLIC ${system_libraries})
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  target_compile_options(ghostgpu_objects PRIVATE -fno-semantic-interposition -fno-plt)
endif()

# Only these two files are shown more of the system than POSIX has.
target_compile_definitions(ghostgpu_objects PUBLIC _XOPEN_SOURCE=700 _DARWIN_C_SOURCE)
if(GHOSTGPU_POSIX)
  set(system_features "#define _DEFAULT_SOURCE 1\n#define GG_POSIX_ONLY 1\n")
else()
  set(system_features "#define _GNU_SOURCE 1\n")
endif()
# In a header, since any change of flags would have all files compiled again.
file(CONFIGURE OUTPUT system_features.h CONTENT "${system_features}")
set_source_files_properties(src/base/os.c src/cuda/symbols.c PROPERTIES COMPILE_OPTIONS
                            "-include;${PROJECT_BINARY_DIR}/system_features.h")
if(GHOSTGPU_ASSERTIONS OR GHOSTGPU_TESTS OR CMAKE_BUILD_TYPE STREQUAL Debug)
  target_compile_definitions(ghostgpu_objects PUBLIC GG_DEBUG)
endif()

# The inner loops are compiled for each instruction set, with options under which all round alike.
file(GLOB loop_sources CONFIGURE_DEPENDS src/*/isa/*.c)
set_source_files_properties(${loop_sources} PROPERTIES COMPILE_OPTIONS
  "-ffp-contract=off;-fno-math-errno;-fno-trapping-math;-fwrapv;-fopenmp-simd;-Wno-pass-failed")
set_property(SOURCE src/kernels/isa/map.c APPEND PROPERTY COMPILE_OPTIONS -funroll-loops)
# At -O3 its hundred conversions take twice as long to compile, and run no faster.
set_property(SOURCE src/kernels/isa/convert.c APPEND PROPERTY COMPILE_OPTIONS
             $<$<CONFIG:Release>:-O2>)
# A kernel's instructions choose their rounding, and fuse only where they say so.
set_property(SOURCE src/ptx/isa/computing.c src/ptx/isa/lanes.c src/ptx/isa/matrices.c
             APPEND PROPERTY COMPILE_OPTIONS             -fno-strict-aliasing $<$<CONFIG:Release>:-O2>)
set_source_files_properties(src/ptx/arithmetic.c src/ptx/functions.c PROPERTIES COMPILE_OPTIONS
                            "-ffp-contract=off;-fno-math-errno;-fno-trapping-math")
function(add_instruction_set name)
  add_library(ghostgpu_${name} OBJECT ${loop_sources})
  target_include_directories(ghostgpu_${name} PRIVATE include src)
  target_compile_definitions(ghostgpu_${name} PRIVATE _XOPEN_SOURCE=700 GG_ISA=${name})
  target_compile_options(ghostgpu_${name} PRIVATE -mavx2 -mfma -mf16c ${ARGN})
  target_sources(ghostgpu_objects INTERFACE $<TARGET_OBJECTS:ghostgpu_${name}>)
endfunction()
include(CheckSymbolExists)
check_symbol_exists(__x86_64__ "" GHOSTGPU_X86)
if(GHOSTGPU_X86 AND NOT GHOSTGPU_BASELINE)
  add_instruction_set(avx2 -mtune=haswell)
  add_instruction_set(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  target_compile_definitions(ghostgpu_objects PRIVATE GG_HAS_X86_SETS)
endif()

add_library(ghostgpu SHARED)
target_include_directories(ghostgpu PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(ghostgpu PRIVATE ghostgpu_objects)
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  target_link_options(ghostgpu PRIVATE LINKER:-Bsymbolic-functions)
endif()

# A small operator passes through some forty small functions, in a dozen files.
if(SKBUILD AND CMAKE_C_COMPILER_ID STREQUAL GNU)
  include(CheckIPOSupported)
  check_ipo_supported(RESULT optimises_across_files)
  set_target_properties(ghostgpu_objects ghostgpu PROPERTIES
                        INTERPROCEDURAL_OPTIMIZATION ${optimises_across_files})
  set_property(SOURCE ${loop_sources} APPEND PROPERTY COMPILE_OPTIONS -fno-lto)
endif()

if(SKBUILD OR GHOSTGPU_TESTS)
  add_subdirectory(overlay)
  if(CMAKE_SYSTEM_NAME STREQUAL Linux AND GHOSTGPU_STAND_INS)
    add_subdirectory(src/cuda)
  endif()
endif()

if(SKBUILD)
  add_subdirectory(python)
else()
  include(cmake/install.cmake)
  add_executable(scaling EXCLUDE_FROM_ALL benchmarks/scaling.c)
  target_link_libraries(scaling PRIVATE ghostgpu m)
endif()

if(GHOSTGPU_TESTS)
  enable_testing()
  add_subdirectory(tests/core)
endif()
