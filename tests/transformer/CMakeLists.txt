tandem_suite(transformer)
target_include_directories(transformer_tests PRIVATE ${PROJECT_SOURCE_DIR}/examples)
