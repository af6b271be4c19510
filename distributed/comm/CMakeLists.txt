find_package(Gloo CONFIG REQUIRED)
find_package(Threads REQUIRED)

tandem_module(comm USES launch HEADERS captured_step.h group.h init.h SOURCES
  arguments.cpp
  call.cpp
  captured_step.cpp
  cores.cpp
  devices.cpp
  group.cpp
  group_impl.cpp
  init.cpp
  neighbours.cpp
  host/collectives.cpp
  host/exchange.cpp
  host/gloo_link.cpp
  host/gloo_pairs.cpp
  host/mesh.cpp
  host/reduce.cpp
  host/rings.cpp
  host/segment.cpp
  host/transport.cpp
  nccl/choice.cpp)

target_link_libraries(tandem_comm PRIVATE gloo Threads::Threads)
target_compile_options(tandem_comm PRIVATE -idirafter${CMAKE_CURRENT_SOURCE_DIR}/host/missing_headers)

if(TANDEM_WITH_CUDA)
  find_package(NCCL)
endif()

if(NCCL_FOUND AND NCCL_VERSION VERSION_LESS 2.27.3)
  message(FATAL_ERROR "Tandem needs NCCL 2.27.3 or newer, since older ones can lose a send or hang, but "
    "${NCCL_INCLUDE_DIR} has ${NCCL_VERSION}. In a new build folder, name a newer one with -DNCCL_ROOT=DIR, or do "
    "without by -DCMAKE_DISABLE_FIND_PACKAGE_NCCL=ON")
endif()

set(TANDEM_WITH_NCCL ${NCCL_FOUND} PARENT_SCOPE)

if(NCCL_FOUND)
  target_sources(tandem_comm PRIVATE
    nccl/bundles.cpp nccl/communicators.cpp nccl/progress.cpp nccl/transport.cpp nccl/watchdog.cpp)
  target_link_libraries(tandem_comm PRIVATE NCCL::NCCL CUDA::cudart)
else()
  if(TANDEM_WITH_CUDA)
    message(STATUS "Tandem: NCCL was not found, so ranks will exchange GPU tensors through Gloo")
  endif()
  target_sources(tandem_comm PRIVATE nccl/no_nccl.cpp)
endif()
