if(NOT TANDEM_WITH_CUDA)
  return()
endif()

find_package(nlohmann_json REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp *.cu)
tandem_test_program(cuda_tests ${sources})
target_include_directories(cuda_tests PRIVATE ${PROJECT_SOURCE_DIR}/examples)
target_link_libraries(cuda_tests PRIVATE CUDA::cudart nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})

tandem_cuda_test(cuda.runtime COMMAND cuda_tests --device=cuda --test-suite=runtime)
tandem_cuda_test(cuda.watchdog COMMAND cuda_tests --device=cuda --test-suite=watchdog)
tandem_cuda_test(cuda.edges COMMAND cuda_tests --device=cuda --test-suite=edges)
tandem_cuda_test(cuda.user_kernels COMMAND cuda_tests --device=cuda --test-suite=user_kernels)
tandem_cuda_test(cuda.faults_are_found SIMULATED COMMAND cuda_tests --device=cuda --test-suite=faults_are_found)
tandem_cuda_test(cuda.two_gpus GPUS 2 COMMAND cuda_tests --device=cuda --test-suite=two_gpus)
tandem_cuda_test(cuda.second_gpu_only GPUS 2 SIMULATED COMMAND cuda_tests --test-suite=second_gpu_only)
tandem_cuda_test(cuda.counted SIMULATED COMMAND cuda_tests --device=cuda --test-suite=counted)
tandem_cuda_test(cuda.small_gpu SIMULATED COMMAND cuda_tests --device=cuda --test-suite=small_gpu)
tandem_cuda_test(cuda.old_gpu SIMULATED COMMAND env GPUSIM_ARCH=70 $<TARGET_FILE:cuda_tests> --test-suite=old_gpu)

# With few multiprocessors, small inputs already make threads loop.
set_property(TEST cuda.edges APPEND PROPERTY ENVIRONMENT GPUSIM_SMS=1)
set_property(TEST cuda.user_kernels APPEND PROPERTY ENVIRONMENT GPUSIM_ON_FAULT=error)
set_property(TEST cuda.small_gpu APPEND PROPERTY ENVIRONMENT GPUSIM_MEMORY=67108864)

# A build of nothing but PTX allocates no registers.
set(assembled ${CMAKE_CUDA_ARCHITECTURES})
list(FILTER assembled EXCLUDE REGEX "-virtual$")
if(assembled)
  set_property(TARGET tandem_cuda_kernels tandem_hopper tandem_optim PROPERTY CUDA_COMPILER_LAUNCHER
    ${CMAKE_CURRENT_SOURCE_DIR}/keep-ptxas-report ${CMAKE_CUDA_COMPILER_LAUNCHER})
  add_test(NAME cuda.no_spills COMMAND_EXPAND_LISTS
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/no-spills
      $<TARGET_OBJECTS:tandem_cuda_kernels> $<TARGET_OBJECTS:tandem_hopper> $<TARGET_OBJECTS:tandem_optim>)
  set_tests_properties(cuda.no_spills PROPERTIES LABELS compiler)
endif()

if(CMAKE_CUDA_ARCHITECTURES MATCHES "^([0-9]+(-real|-virtual)?;?)+$")
  set(codes ${CMAKE_CUDA_ARCHITECTURES})
  list(TRANSFORM codes REPLACE "^([0-9]+)$" "\\1-real;\\1-virtual")
  string(REGEX REPLACE "([0-9]+)-real" "sm_\\1" codes "${codes}")
  string(REGEX REPLACE "([0-9]+)-virtual" "compute_\\1" codes "${codes}")

  add_test(NAME cuda.device_code COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/device_code.py $<TARGET_FILE:tandem> ${codes})
  set_tests_properties(cuda.device_code PROPERTIES LABELS compiler)
endif()
