cmake_minimum_required(VERSION 3.20)
project(estimate_pi LANGUAGES C)
find_package(ghostgpu 0.1 REQUIRED)

add_executable(estimate_pi estimate_pi.c)
target_link_libraries(estimate_pi PRIVATE ghostgpu::ghostgpu)

add_executable(estimate_pi_static estimate_pi.c)
target_link_libraries(estimate_pi_static PRIVATE ghostgpu::static)
