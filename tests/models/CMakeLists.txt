tandem_suite(models)
target_include_directories(models_tests PRIVATE ${PROJECT_SOURCE_DIR}/examples)
tandem_cuda_test(models.2-gpus GPUS 2 COMMAND models_tests --device=cuda "--test-case=*ranks*")

# These download models, and compare with transformers and timm.
if(NOT TANDEM_SANITIZE)
  tandem_test_program(pretrained_tests pretrained/pretrained_test.cpp)
  target_include_directories(pretrained_tests PRIVATE ${PROJECT_SOURCE_DIR}/examples)

  tandem_cpu_test(models.pretrained COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/pretrained/run $<TARGET_FILE:pretrained_tests>)
  set_tests_properties(models.pretrained PROPERTIES LABELS "cpu;slow" SKIP_RETURN_CODE 77 TIMEOUT 1800)
endif()
