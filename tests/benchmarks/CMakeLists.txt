# A sanitized build has no benchmarks.
if(TANDEM_SANITIZE)
  return()
endif()

# Each benchmark checks its own results. Here they do so on tiny cases, and no time is looked at.
file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/benchmarks/*.cpp)

foreach(source ${sources})
  get_filename_component(name ${source} NAME_WE)

  if(NOT name STREQUAL "collectives")
    tandem_cpu_test(benchmarks.${name}.cpu COMMAND bench_${name} --quick --device cpu)
    tandem_cuda_test(benchmarks.${name}.cuda COMMAND bench_${name} --quick --device cuda)
  endif()
  if(name MATCHES "collectives|steps|main_job|scaling|pipeline")
    tandem_cpu_test(benchmarks.${name}.2-ranks COMMAND bench_${name} --quick --device cpu --ranks 2)
  endif()
  if(name MATCHES "collectives|steps|scaling")
    tandem_cuda_test(benchmarks.${name}.2-gpus GPUS 2 COMMAND bench_${name} --quick --device cuda --ranks 2)
  endif()
endforeach()

find_package(Python3 3.10 COMPONENTS Interpreter)
if(Python3_FOUND)
  tandem_cpu_test(benchmarks.run COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/runner_test.py)

  # It is among the slow tests because it downloads matplotlib.
  tandem_cpu_test(benchmarks.charts COMMAND
    ${PROJECT_SOURCE_DIR}/scripts/with-matplotlib ${PROJECT_BINARY_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/charts_test.py)
  set_property(TEST benchmarks.charts APPEND PROPERTY LABELS slow)

  set_tests_properties(benchmarks.run benchmarks.charts PROPERTIES
    ENVIRONMENT "PYTHONPATH=${PROJECT_SOURCE_DIR}/benchmarks;TANDEM_BUILD=${PROJECT_BINARY_DIR}")
endif()
