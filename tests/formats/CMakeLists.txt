find_package(ZLIB REQUIRED)

tandem_test_program(formats_tests
  binary_test.cpp csv_test.cpp csv_options_test.cpp folder_test.cpp gzip_test.cpp index_test.cpp inspect_test.cpp
  labelled_test.cpp programs_test.cpp property_test.cpp tokens_test.cpp typed_test.cpp vectors_test.cpp
  manifest_parser.cpp parsers.cpp writers.cpp)
target_link_libraries(formats_tests PRIVATE ZLIB::ZLIB)
target_compile_definitions(formats_tests PRIVATE TANDEM_TOOL="$<TARGET_FILE:tandem_tool>")
add_dependencies(formats_tests tandem_tool)

tandem_cpu_test(formats.cpu COMMAND formats_tests)

add_executable(convert_vectors convert_vectors.cpp)
target_link_libraries(convert_vectors PRIVATE tandem::tandem)
target_compile_options(convert_vectors PRIVATE ${TANDEM_TEST_OPTIONS})

tandem_cpu_test(formats.gensim COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/exchange-with-gensim $<TARGET_FILE:convert_vectors>)
set_tests_properties(formats.gensim PROPERTIES SKIP_RETURN_CODE 77 LABELS "cpu;slow")

# scripts/fuzz links this with libFuzzer. It is compiled here so that it cannot go stale.
add_library(fuzz_target OBJECT fuzz_target.cpp)
target_link_libraries(fuzz_target PRIVATE tandem::tandem)
target_compile_options(fuzz_target PRIVATE ${TANDEM_TEST_OPTIONS})
