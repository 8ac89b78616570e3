find_library(CMOCKA cmocka REQUIRED)
find_path(CMOCKA_INCLUDE cmocka.h REQUIRED)

# A program for each file, because the devices are chosen once in a process.
file(GLOB tests CONFIGURE_DEPENDS test_*.c)
foreach(source ${tests})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_include_directories(${name} SYSTEM PRIVATE ${CMOCKA_INCLUDE})
  target_link_libraries(${name} PRIVATE ghostgpu_objects ${CMOCKA})
  add_test(NAME ${name} COMMAND ${name})
endforeach()
