cmake_minimum_required(VERSION 3.22)
project(Extension LANGUAGES CXX CUDA)

find_package(Tandem 0.1 REQUIRED)
enable_testing()

add_executable(extension main.cpp ops.cu)
target_link_libraries(extension PRIVATE tandem::tandem)

add_test(NAME cpu COMMAND extension cpu)
