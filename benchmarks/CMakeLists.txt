find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

add_library(bench_harness STATIC
  harness/checks.cpp harness/main.cpp harness/resident.cpp harness/results.cpp harness/suite.cpp)
target_include_directories(bench_harness PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(bench_harness PUBLIC tandem::tandem PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)

# These are never timed, and their libraries take long to optimise.
set_source_files_properties(harness/main.cpp harness/results.cpp PROPERTIES COMPILE_OPTIONS -O0)

# Each NAME.cpp here is the program bench_NAME, and the target `benchmarks` builds them all.
add_custom_target(benchmarks)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)

foreach(source ${sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(bench_${name} ${source})
  target_link_libraries(bench_${name} PRIVATE bench_harness)
  add_dependencies(benchmarks bench_${name})
endforeach()

target_include_directories(bench_gpt2 PRIVATE ${PROJECT_SOURCE_DIR}/examples)
target_include_directories(bench_images PRIVATE ${PROJECT_SOURCE_DIR}/examples)
target_include_directories(bench_models PRIVATE ${PROJECT_SOURCE_DIR}/examples)
target_include_directories(bench_pipeline PRIVATE ${PROJECT_SOURCE_DIR}/examples)
target_link_libraries(bench_main_job PRIVATE example_support)
target_link_libraries(bench_scaling PRIVATE example_support)
target_include_directories(bench_transformer PRIVATE ${PROJECT_SOURCE_DIR}/examples)

# `run` times the compiling of this one.
add_executable(user_program programs/user_program.cpp)
target_link_libraries(user_program PRIVATE tandem::tandem)

# `scaling --counted` runs this one under the simulator.
add_executable(count_main_job programs/count_main_job.cpp)
target_include_directories(count_main_job PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(count_main_job PRIVATE -O0)
target_link_libraries(count_main_job PRIVATE example_support nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})

add_dependencies(benchmarks autoencoder click_model count_main_job shared_embedding)
