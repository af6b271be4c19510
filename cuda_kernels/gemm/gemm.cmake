target_sources(tandem_cuda_kernels PRIVATE
  gemm/cublaslt.cpp
  gemm/cublaslt_api.cpp
  gemm/cuda_core.cu
  gemm/direct.cu
  gemm/finish.cu
  gemm/hopper/tensor_maps.cpp
  gemm/problem.cpp
  gemm/gemm.cpp
  gemm/dispatch.cpp
  gemm/tensor_core.cu)
target_link_libraries(tandem_cuda_kernels PRIVATE ${CMAKE_DL_LIBS})

# wgmma exists only on sm_90a, so the Hopper kernel is built for that alone, whatever the other architectures.
add_library(tandem_hopper OBJECT gemm/hopper/hopper.cu)
set_target_properties(tandem_hopper PROPERTIES CUDA_ARCHITECTURES OFF POSITION_INDEPENDENT_CODE ON)
target_compile_options(tandem_hopper PRIVATE "-gencode=arch=compute_90a,code=[sm_90a,compute_90a]")
target_link_libraries(tandem_hopper PRIVATE tandem_core)
tandem_include_root(tandem_hopper PRIVATE ${PROJECT_SOURCE_DIR}/cuda.h)
target_link_libraries(tandem PRIVATE $<BUILD_INTERFACE:tandem_hopper>)
