# The wheel: the core, the runtime for plug-ins, the extension, and the bridge as source.
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)

# The extension's own state, and the bindings', is guarded by the GIL.
set(CMAKE_REQUIRED_INCLUDES ${Python_INCLUDE_DIRS})
unset(GHOSTGPU_FREE_THREADED CACHE)
check_symbol_exists(Py_GIL_DISABLED pyconfig.h GHOSTGPU_FREE_THREADED)
if(GHOSTGPU_FREE_THREADED)
  message(FATAL_ERROR "ghostgpu does not run on free-threaded Python. Install it in an ordinary "
                      "build: python3.14, for example, and not python3.14t.")
endif()

add_library(ghostgpu_cudart SHARED ../src/cuda/plugins/runtime.c ../src/cuda/runtime/errors.c)
target_include_directories(ghostgpu_cudart PRIVATE ../src)
target_link_libraries(ghostgpu_cudart PRIVATE ghostgpu)
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  target_link_options(ghostgpu_cudart PRIVATE LINKER:-Bsymbolic-functions)
endif()

file(GLOB extension_sources CONFIGURE_DEPENDS extension/*.c)
python_add_library(_core MODULE WITH_SOABI ${extension_sources})
target_link_libraries(_core PRIVATE ghostgpu)

set_target_properties(ghostgpu_cudart _core PROPERTIES
                      INSTALL_RPATH $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>)
install(TARGETS ghostgpu ghostgpu_cudart _core LIBRARY DESTINATION ghostgpu)
install(DIRECTORY ../bridge ../include DESTINATION ghostgpu PATTERN ".*" EXCLUDE)
