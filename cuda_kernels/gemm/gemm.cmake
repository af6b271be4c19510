target_sources(tandem_cuda_kernels PRIVATE
  gemm/cublaslt.cpp gemm/cublaslt_api.cpp gemm/dispatch.cpp gemm/gemm.cpp gemm/hopper/tensor_maps.cpp gemm/problem.cpp)

# wgmma exists only on sm_90a, so the Hopper kernel is built for that alone: as PTX, and as machine code too
# if the other kernels have that for sm_90.
set(hopper_code compute_90a)
if(CMAKE_CUDA_ARCHITECTURES MATCHES "(^|;)(90a?(-real)?|native|all|all-major)(;|$)")
  set(hopper_code sm_90a,compute_90a)
endif()

add_library(tandem_hopper OBJECT gemm/hopper/hopper.cu)
set_target_properties(tandem_hopper PROPERTIES CUDA_ARCHITECTURES OFF POSITION_INDEPENDENT_CODE ON)
target_compile_options(tandem_hopper PRIVATE "-gencode=arch=compute_90a,code=[${hopper_code}]")
target_link_libraries(tandem_hopper PRIVATE tandem_core)
tandem_include_root(tandem_hopper PRIVATE ${PROJECT_SOURCE_DIR}/cuda.h)
target_link_libraries(tandem PRIVATE $<BUILD_INTERFACE:tandem_hopper>)
