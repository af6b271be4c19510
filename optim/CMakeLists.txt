file(GLOB algorithms CONFIGURE_DEPENDS algorithms/*.cpp)

tandem_module(optim USES autograd SOURCES
  clip.cpp
  custom.cpp
  declaration.cpp
  muon.cpp
  optimizer.cpp
  schedule.cpp
  internal/clipping.cpp
  internal/optimizer_state.cpp
  internal/parameter_group.cpp
  internal/saving.cpp
  ${algorithms})

# An algorithm's file holds the loops of both back ends. So it is compiled as the CPU's kernels are, and once
# more by nvcc, which takes all of them in one run.
target_link_libraries(tandem_optim PRIVATE tandem_cpu_kernels)
set_source_files_properties(${algorithms} PROPERTIES
  COMPILE_OPTIONS $<TARGET_PROPERTY:tandem_cpu_kernels,COMPILE_OPTIONS>)

if(TANDEM_WITH_CUDA)
  list(JOIN algorithms "\"\n#include \"" included)
  file(CONFIGURE OUTPUT algorithms.cu CONTENT "#include \"${included}\"\n")

  target_sources(tandem_optim PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/algorithms.cu)
  target_link_libraries(tandem_optim PRIVATE tandem_cuda_kernels)
  target_compile_definitions(tandem_optim PRIVATE TANDEM_WITH_CUDA)
endif()
