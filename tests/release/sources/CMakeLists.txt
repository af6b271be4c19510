# The examples and the docs of the release in RELEASE, by its own CMake files, on an installed Tandem.
cmake_minimum_required(VERSION 3.22)
project(ReleasedSources LANGUAGES CXX)

find_package(Tandem 0.1 REQUIRED)
enable_testing()

# What those files expect of the tree around them.
set(PROJECT_SOURCE_DIR ${RELEASE})
set(TANDEM_TEST_OPTIONS -O0)
include(${RELEASE}/cmake/Compilers.cmake)

function(tandem_cpu_test name)
  add_test(NAME ${name} ${ARGN})
endfunction()

add_subdirectory(${RELEASE}/examples examples)
add_subdirectory(${RELEASE}/tests/docs docs)
