find_package(nlohmann_json REQUIRED)

add_library(two_teams OBJECT table_teams.cpp two_teams.cpp)
tandem_unite(two_teams)
target_compile_options(two_teams PRIVATE ${TANDEM_TEST_OPTIONS})
target_link_libraries(two_teams PRIVATE test_support)

file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
tandem_test_program(training_tests ${sources} $<TARGET_OBJECTS:two_teams>)

# With a GPU for each rank NCCL carries the gradients; ranks that share one go through Gloo.
tandem_cpu_test(training.cpu COMMAND training_tests --device=cpu --test-suite-exclude=gpu)
tandem_cuda_test(training.nccl GPUS 4 COMMAND training_tests --device=cuda)
tandem_cuda_test(training.one_gpu COMMAND training_tests --device=cuda)

tandem_test_program(training_gpu_cost_tests costs/gpu_test.cpp $<TARGET_OBJECTS:two_teams>)
target_link_libraries(training_gpu_cost_tests PRIVATE nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
target_include_directories(training_gpu_cost_tests PRIVATE ${PROJECT_SOURCE_DIR}/examples)
tandem_cuda_test(training.gpu_costs GPUS 4 SIMULATED COMMAND training_gpu_cost_tests --device=cuda)

# The sanitizers bring a malloc of their own.
if(NOT TANDEM_SANITIZE)
  tandem_test_program(training_malloc_tests costs/malloc_test.cpp $<TARGET_OBJECTS:two_teams>)
  tandem_cpu_test(training.malloc COMMAND training_malloc_tests --device=cpu)
endif()
