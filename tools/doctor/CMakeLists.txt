find_package(nlohmann_json REQUIRED)

add_library(tandem_doctor STATIC
  check_kernels.cpp
  doctor.cpp
  findings.cpp
  machine.cpp
  probes.cpp
  show.cpp
  try_ranks.cpp)
tandem_unite(tandem_doctor)
target_include_directories(tandem_doctor INTERFACE ${PROJECT_SOURCE_DIR}/tools)
target_link_libraries(tandem_doctor PUBLIC tandem::tandem PRIVATE nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
set_source_files_properties(machine.cpp PROPERTIES COMPILE_DEFINITIONS TANDEM_VERSION="${PROJECT_VERSION}")

# All that it times is in the library.
target_compile_options(tandem_doctor PRIVATE -O0)
