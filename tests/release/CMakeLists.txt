tandem_test_program(release_tests run_test.cpp)
target_link_libraries(release_tests PRIVATE example_runs)
tandem_cpu_test(release.run COMMAND release_tests)

# A program that is not sanitized itself cannot load a sanitized library.
if(NOT TANDEM_SANITIZE)
  tandem_cpu_test(release.program COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/test-installed
    ${PROJECT_BINARY_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/program ${CMAKE_CURRENT_BINARY_DIR}/program)
  set_tests_properties(release.program PROPERTIES ENVIRONMENT "CXX=${CMAKE_CXX_COMPILER}")
endif()
