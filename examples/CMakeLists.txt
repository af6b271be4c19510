find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)

# What the programs stand on. Benchmarks and tests use it too.
add_library(example_support STATIC
  clicks/synthetic_log.cpp
  fingerprints.cpp
  flags.cpp
  images/image_sets.cpp
  language/first_weights.cpp
  language/sample.cpp
  language/throughput.cpp
  models/word_models.cpp
  plumbing/checkpoints.cpp
  plumbing/metrics.cpp
  plumbing/program.cpp
  plumbing/progress.cpp
  plumbing/report.cpp
  reconstruction.cpp
  text/bytes.cpp
  text/contexts.cpp
  text/held_out.cpp
  text/labels.cpp
  text/layout.cpp
  text/predict.cpp
  text/results.cpp
  text/resuming.cpp
  text/task.cpp
  text/texts.cpp
  text/tokens.cpp
  text/wordnet.cpp)
tandem_unite(example_support)
target_include_directories(example_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(example_support SYSTEM PRIVATE ${UTF8PROC_INCLUDE_DIR})
target_link_libraries(example_support
  PUBLIC tandem::tandem
  PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json ${UTF8PROC_LIBRARY} ZLIB::ZLIB)

# These run once, and their libraries take long to optimise.
set_source_files_properties(flags.cpp language/first_weights.cpp plumbing/report.cpp PROPERTIES COMPILE_OPTIONS -O0)

# The main job is also `tandem demo`.
set(programs shared_embedding)
if(TANDEM_PROGRAMS)
  list(APPEND programs autoencoder click_model image_classifier language_model shared_words)
endif()

foreach(program ${programs})
  add_executable(${program} ${program}.cpp)
  target_link_libraries(${program} PRIVATE example_support)

  # The sanitizers have their own.
  if(NOT TANDEM_SANITIZE)
    target_sources(${program} PRIVATE plumbing/operator_new.cpp)
  endif()
endforeach()

tandem_find_libraries_from(shared_embedding ${TANDEM_PRIVATE_BINDIR})
install(TARGETS shared_embedding DESTINATION ${TANDEM_PRIVATE_BINDIR})
