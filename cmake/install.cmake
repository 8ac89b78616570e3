# The C library on its own: shared and static, with a CMake package and a pkg-config file. Both find
# everything from where they are, so the installed tree can be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# Before 1.0, a minor release may change the binary interface.
set_target_properties(ghostgpu PROPERTIES VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

add_library(ghostgpu_static STATIC)
set_target_properties(ghostgpu_static PROPERTIES OUTPUT_NAME ghostgpu EXPORT_NAME static)
target_link_libraries(ghostgpu_static PRIVATE $<BUILD_INTERFACE:ghostgpu_objects>
                      ${system_libraries})

install(TARGETS ghostgpu ghostgpu_static EXPORT ghostgpu
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES include/ghostgpu.h include/ghostgpu_kernels.h TYPE INCLUDE)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/ghostgpu)
write_basic_package_version_file(ghostgpu-config-version.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT ghostgpu NAMESPACE ghostgpu:: FILE ghostgpu-targets.cmake
        DESTINATION ${package_folder})
install(FILES cmake/ghostgpu-config.cmake ${PROJECT_BINARY_DIR}/ghostgpu-config-version.cmake
        DESTINATION ${package_folder})

file(RELATIVE_PATH include_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(TRANSFORM CMAKE_DL_LIBS PREPEND -l OUTPUT_VARIABLE dl_flags)
configure_file(cmake/ghostgpu.pc.in ghostgpu.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/ghostgpu.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
