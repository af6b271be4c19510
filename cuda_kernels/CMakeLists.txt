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

  clipping.cu
  cross_entropy.cu
  elementwise.cu
  optimizer.cu
  pointwise_loss.cu
  random.cu
  reduction.cu
  transpose.cu

  embedding/block_sort.cu
  embedding/device_sort.cu
  embedding/lookup.cu
  embedding/merge.cu
  embedding/sum_by_id.cu)

target_link_libraries(tandem_cuda_kernels PRIVATE CUDA::cudart ${CMAKE_DL_LIBS})
tandem_include_root(tandem_cuda_kernels PUBLIC ${PROJECT_SOURCE_DIR}/cuda.h)
include(products/products.cmake)
include(image/image.cmake)
include(transformer/transformer.cmake)
