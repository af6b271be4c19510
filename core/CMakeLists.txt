find_package(nlohmann_json REQUIRED)
find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)

tandem_module(core SOURCES
  blob.cpp
  copies.cpp
  device.cpp
  dlpack.cpp
  factories.cpp
  hooks.cpp
  kernel_arguments.cpp
  no_grad.cpp
  pooled.cpp
  printing.cpp
  random.cpp
  safetensors.cpp
  settings.cpp
  state.cpp
  tensor.cpp
  views.cpp
  detail/lifetimes.cpp
  detail/mode.cpp
  detail/strided.cpp
  internal/allocator.cpp
  internal/cause.cpp
  internal/descriptors.cpp
  internal/file.cpp
  internal/graph_cache.cpp
  internal/graph_inputs.cpp
  internal/host_mirror.cpp
  internal/journal.cpp
  internal/parts.cpp
  internal/region.cpp
  internal/replay.cpp
  internal/rounded.cpp
  internal/row_demand.cpp
  internal/safetensors_header.cpp
  internal/safetensors_index.cpp
  internal/sharded_storage.cpp
  internal/stored_tensor.cpp
  internal/stored_type.cpp
  internal/text.cpp
  internal/wait_meter.cpp)

target_link_libraries(tandem_core PRIVATE nlohmann_json::nlohmann_json)
target_include_directories(tandem_core SYSTEM PRIVATE ${DLPACK_INCLUDE_DIR})
