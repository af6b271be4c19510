cmake_minimum_required(VERSION 3.22)
project(ReleasedProgram LANGUAGES CXX)

find_package(Tandem 0.1 REQUIRED)
enable_testing()

add_executable(program main.cpp names.cpp)
target_compile_options(program PRIVATE -Wall -Werror)
target_link_libraries(program PRIVATE tandem::tandem)
add_test(NAME program COMMAND program)
