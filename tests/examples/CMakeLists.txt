find_package(nlohmann_json REQUIRED)

# Starts the programs, for tests/release too.
add_library(example_runs STATIC programs.cpp)
target_compile_options(example_runs PRIVATE ${TANDEM_TEST_OPTIONS})
target_compile_definitions(example_runs PRIVATE TANDEM_PROGRAMS="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
target_link_libraries(example_runs PRIVATE test_support nlohmann_json::nlohmann_json)
add_dependencies(example_runs autoencoder click_model image_classifier language_model shared_embedding shared_words)

file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
tandem_test_program(examples_tests ${sources})
target_link_libraries(examples_tests PRIVATE example_runs example_support)
add_dependencies(examples_tests tandem_tool)

tandem_cpu_test(examples.cpu COMMAND examples_tests --test-suite-exclude=gpu*,slow*,unsanitized)
tandem_cuda_test(examples.cuda COMMAND examples_tests --device=cuda --test-suite=gpu)
tandem_cuda_test(examples.4-gpus GPUS 4 COMMAND examples_tests --device=cuda --test-suite=gpus)

# Under the sanitizers these would need more memory than they allow, or minutes.
if(NOT TANDEM_SANITIZE)
  tandem_cpu_test(examples.unsanitized COMMAND examples_tests --test-suite=unsanitized)
endif()

if(TANDEM_WITH_CUDA AND TANDEM_SIMULATOR)
  tandem_cuda_test(examples.memory_limit SIMULATED COMMAND examples_tests --test-suite=gpu-memory)
endif()

if(TANDEM_WITH_NCCL AND TANDEM_SIMULATOR AND TARGET count_main_job)
  add_dependencies(examples_tests count_main_job)
  tandem_cuda_test(examples.counts GPUS 8 SIMULATED COMMAND examples_tests --test-suite=gpu-counts)
  tandem_cuda_test(examples.8-gpus GPUS 8 SIMULATED COMMAND examples_tests --test-suite=slow-simulated)
  set_property(TEST examples.8-gpus APPEND PROPERTY LABELS slow)
endif()

tandem_cpu_test(examples.wordnet.cpu COMMAND examples_tests --test-suite=slow)
tandem_cuda_test(examples.wordnet.4-gpus GPUS 4 COMMAND examples_tests --device=cuda --test-suite=slow-gpus)
set_property(TEST examples.wordnet.cpu examples.wordnet.4-gpus APPEND PROPERTY LABELS slow)

tandem_cpu_test(examples.fashion-mnist.cpu COMMAND examples_tests --test-suite=slow-images)
tandem_cuda_test(examples.resnet9.8-gpus GPUS 8 COMMAND examples_tests --device=cuda --test-suite=slow-8-gpus)
set_property(TEST examples.fashion-mnist.cpu examples.resnet9.8-gpus APPEND PROPERTY LABELS slow)
set_property(TEST examples.fashion-mnist.cpu PROPERTY TIMEOUT 1800)
