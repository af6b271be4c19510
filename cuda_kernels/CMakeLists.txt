if(NOT TANDEM_WITH_CUDA)
  tandem_module(cuda_kernels USES core SOURCES no_cuda.cpp nvml.cpp profiler.cpp)
  target_link_libraries(tandem_cuda_kernels PRIVATE ${CMAKE_DL_LIBS})
  return()
endif()

tandem_module(cuda_kernels USES core SOURCES
  backend.cpp
  capture.cpp
  context.cu
  copy_stream.cpp
  gpus.cu
  memory.cpp
  nvml.cpp
  profiler.cpp
  runtime.cpp
  uploader.cpp

  attention/backward.cu attention/forward.cu
  elementwise/elementwise.cu elementwise/transpose.cu
  embedding/block_sort.cu embedding/device_sort.cu embedding/merge.cu embedding/pool.cu embedding/sum_by_id.cu
  index.cu
  loss/cross_entropy.cu loss/pointwise.cu
  norm/batch_norm.cu norm/layer_norm.cu norm/softmax.cu
  random/dropout.cu random/random.cu
  reduce.cu

  clipping.cu
  optimizer.cu)

target_link_libraries(tandem_cuda_kernels PRIVATE CUDA::cudart ${CMAKE_DL_LIBS})
tandem_include_root(tandem_cuda_kernels PUBLIC ${PROJECT_SOURCE_DIR}/cuda.h)
include(conv/conv.cmake)
include(gemm/gemm.cmake)
