# A program that is not sanitized itself cannot load a sanitized library.
if(TANDEM_SANITIZE)
  return()
endif()

foreach(way find-package fetch-content)
  tandem_cpu_test(package.${way}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/build-consumer ${way} ${PROJECT_BINARY_DIR} ${CMAKE_CURRENT_BINARY_DIR}/${way})
  set_tests_properties(package.${way} PROPERTIES ENVIRONMENT "CXX=${CMAKE_CXX_COMPILER}")
endforeach()

# It builds the whole library the first time, so it should start first.
set_tests_properties(package.fetch-content PROPERTIES LABELS "cpu;slow" COST 1000 TIMEOUT 1200)

# A project with a kernel, a fused op and an optimizer of its own. Building it also runs it on the CPU.
if(TANDEM_WITH_NCCL)
  set(work ${CMAKE_CURRENT_BINARY_DIR}/extension)
  tandem_cpu_test(package.extension.cpu
    COMMAND ${PROJECT_SOURCE_DIR}/tests/release/test-installed ${PROJECT_BINARY_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/extension
      ${work} -DCMAKE_CUDA_COMPILER=${CMAKE_CUDA_COMPILER} -DCMAKE_CUDA_ARCHITECTURES=75-virtual)
  tandem_cuda_test(package.extension.2-gpus GPUS 2 COMMAND ${work}/build/extension cuda)

  set_tests_properties(package.extension.cpu PROPERTIES FIXTURES_SETUP extension ENVIRONMENT "CXX=${CMAKE_CXX_COMPILER}")
  set_property(TEST package.extension.2-gpus APPEND PROPERTY FIXTURES_REQUIRED extension)
endif()
