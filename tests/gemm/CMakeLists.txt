if(NOT TANDEM_WITH_CUDA)
  return()
endif()

find_package(nlohmann_json REQUIRED)

tandem_test_program(gemm_tests
  counted_test.cpp
  forced_test.cpp
  launches.cpp
  ../kernels/kernel_testing.cpp
  ../kernels/gemm_testing.cpp)
target_link_libraries(gemm_tests PRIVATE nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})

set(suite gemm_tests --device=cuda --test-suite)

tandem_cuda_test(gemm.forced COMMAND ${suite}=forced)
tandem_cuda_test(gemm.hopper ARCH sm_90a COMMAND ${suite}=hopper)
tandem_cuda_test(gemm.counted SIMULATED COMMAND ${suite}=counted)
tandem_cuda_test(gemm.counted.hopper SIMULATED ARCH sm_90a COMMAND ${suite}=counted_hopper)

# On a simulated GPU this small, small GEMMs already take the large tiles and several rounds of them.
set_tests_properties(gemm.forced gemm.hopper gemm.counted gemm.counted.hopper
  PROPERTIES ENVIRONMENT GPUSIM_SMS=4)
