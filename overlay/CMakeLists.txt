# The program that keeps a dry run from changing files. It uses nothing of the core.
if(CMAKE_SYSTEM_NAME STREQUAL Linux AND CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|aarch64)$")
  file(GLOB overlay_sources CONFIGURE_DEPENDS *.c)
  add_executable(ghostgpu-overlay ${overlay_sources})
  target_compile_definitions(ghostgpu-overlay PRIVATE _GNU_SOURCE)
  if(SKBUILD)
    install(TARGETS ghostgpu-overlay RUNTIME DESTINATION ghostgpu)
  endif()
endif()
