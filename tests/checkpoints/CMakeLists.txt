file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
tandem_test_program(checkpoints_tests runs.cpp tables.cpp ${sources})

tandem_cpu_test(checkpoints.cpu COMMAND checkpoints_tests --device=cpu --test-suite-exclude=long*)
tandem_cuda_test(checkpoints.cuda GPUS 4 COMMAND checkpoints_tests --device=cuda --test-suite=devices)

# The sanitizers hold on to freed memory.
if(NOT TANDEM_SANITIZE)
  tandem_cpu_test(checkpoints.long_run COMMAND checkpoints_tests --device=cpu --test-suite=long)
  tandem_cpu_test(checkpoints.many_parameters COMMAND checkpoints_tests --device=cpu --test-suite=long-lists)
  tandem_cpu_test(checkpoints.long_run.2-ranks COMMAND checkpoints_tests --device=cpu --test-suite=longer)
  set_property(TEST checkpoints.long_run.2-ranks APPEND PROPERTY LABELS slow)
endif()

set(soak ${PROJECT_SOURCE_DIR}/scripts/soak --program $<TARGET_FILE:shared_embedding> --seed 1)
tandem_cpu_test(checkpoints.soak.cpu COMMAND ${soak} --device cpu --kills 10)
tandem_cpu_test(checkpoints.soak.replicated COMMAND ${soak} --device cpu --kills 4 --tables replicated)
tandem_cuda_test(checkpoints.soak.4-gpus GPUS 4 COMMAND ${soak} --device cuda --kills 3 --every 2 --lines 30)

tandem_cpu_test(checkpoints.soak.whole COMMAND ${soak} --device cpu --kills 200)
set_property(TEST checkpoints.soak.whole APPEND PROPERTY LABELS slow)
