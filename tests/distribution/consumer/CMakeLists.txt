cmake_minimum_required(VERSION 3.16)
project(consumer CXX)

find_package(Layertap 0.1 REQUIRED)
add_executable(main main.cc)
target_link_libraries(main PRIVATE Layertap::layertap)

add_custom_target(version ALL COMMAND Layertap::cli --version)
