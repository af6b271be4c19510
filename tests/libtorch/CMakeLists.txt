# A program that is not sanitized itself cannot load a sanitized library.
if(TANDEM_SANITIZE)
  return()
endif()

tandem_cpu_test(libtorch.exchange COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/build-and-run
  ${PROJECT_BINARY_DIR} ${CMAKE_CXX_COMPILER} ${CMAKE_CURRENT_BINARY_DIR})
set_tests_properties(libtorch.exchange PROPERTIES LABELS "cpu;slow" SKIP_RETURN_CODE 77)
