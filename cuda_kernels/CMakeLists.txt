if(NOT TANDEM_WITH_CUDA)
  tandem_module(cuda_kernels USES core SOURCES no_cuda.cpp nvml.cpp profiler.cpp)
  target_link_libraries(tandem_cuda_kernels PRIVATE ${CMAKE_DL_LIBS})
  return()
endif()

tandem_module(cuda_kernels USES core SOURCES
  backend.cpp capture.cpp copy_stream.cpp loans.cpp memory.cpp nvml.cpp profiler.cpp runtime.cpp uploader.cpp)

# The kernels of a folder, and of the small ones with those here, are compiled together. CMake's own unity builds learnt CUDA only in 3.31.
foreach(folder . attention conv elementwise embedding gemm loss norm random)
  file(GLOB kernels CONFIGURE_DEPENDS ${folder}/*.cu)
  if(folder STREQUAL ".")
    file(GLOB kernels CONFIGURE_DEPENDS *.cu index/*.cu reduce/*.cu)
  endif()

  if(TANDEM_UNITY)
    list(TRANSFORM kernels REPLACE ".+" "#include \"\\0\"\n")
    string(JOIN "" includes ${kernels})
    set(kernels ${CMAKE_CURRENT_BINARY_DIR}/${folder}/kernels.cu)
    file(CONFIGURE OUTPUT ${kernels} CONTENT "${includes}")
  endif()
  target_sources(tandem_cuda_kernels PRIVATE ${kernels})
endforeach()

target_link_libraries(tandem_cuda_kernels PRIVATE CUDA::cudart ${CMAKE_DL_LIBS})
tandem_include_root(tandem_cuda_kernels PUBLIC ${PROJECT_SOURCE_DIR}/cuda.h)
include(conv/conv.cmake)
include(gemm/gemm.cmake)
