target_sources(tandem_cuda_kernels PRIVATE conv/convolve.cpp)

find_package(CUDNN 9)
set(TANDEM_WITH_CUDNN ${CUDNN_FOUND} PARENT_SCOPE)

if(CUDNN_FOUND)
  target_sources(tandem_cuda_kernels PRIVATE conv/cudnn/library.cpp conv/cudnn/problem.cpp)
  target_link_libraries(tandem_cuda_kernels PRIVATE CUDNN::CUDNN)
else()
  message(STATUS "Tandem: cuDNN 9 was not found, so convolutions on a GPU will be slower and take more memory")
  target_sources(tandem_cuda_kernels PRIVATE conv/cudnn/no_cudnn.cpp)
endif()
