find_package(nlohmann_json REQUIRED)

tandem_module(core SOURCES
  copies.cpp
  device.cpp
  factories.cpp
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
  detail/strided.cpp
  internal/allocator.cpp
  internal/file.cpp
  internal/graph_cache.cpp
  internal/graph_inputs.cpp
  internal/region.cpp
  internal/safetensors_header.cpp
  internal/stored_type.cpp
  internal/text.cpp
  internal/wait_meter.cpp)

target_link_libraries(tandem_core PRIVATE nlohmann_json::nlohmann_json)
