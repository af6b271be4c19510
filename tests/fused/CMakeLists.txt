# The same cases, as g++ and as nvcc compile them. Optimised, since only then is the CPU's loop vectorised.
add_executable(fused_tests fused_test.cpp)
target_compile_options(fused_tests PRIVATE $<$<CONFIG:Release>:-O2>)
target_link_libraries(fused_tests PRIVATE test_support)
tandem_cpu_test(fused.cpu COMMAND fused_tests --device=cpu)

if(TANDEM_WITH_CUDA)
  tandem_test_program(fused_cuda_tests host_compiled.cpp fused_test.cu)
  target_compile_options(fused_cuda_tests PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-O0>)
  set_target_properties(fused_cuda_tests PROPERTIES CUDA_ARCHITECTURES 80-virtual)

  tandem_cpu_test(fused.nvcc.cpu COMMAND fused_cuda_tests --device=cpu)
  tandem_cuda_test(fused.cuda COMMAND fused_cuda_tests --device=cuda)
endif()
