find_package(nlohmann_json REQUIRED)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)

tandem_module(checkpoint USES parallel nn data HEADERS checkpoint.h word_vectors.h SOURCES
  background_save.cpp
  checkpoint.cpp
  find.cpp
  fingerprints.cpp
  folder.cpp
  item_reader.cpp
  layout.cpp
  manifest.cpp
  messages.cpp
  own_options.cpp
  restore.cpp
  snapshot.cpp
  stop_signals.cpp
  tracked.cpp
  weights.cpp
  word_vectors.cpp)

tandem_optimise_lightly(tandem_checkpoint)
target_compile_options(tandem_checkpoint PRIVATE -fopenmp-simd)
target_link_libraries(tandem_checkpoint PRIVATE nlohmann_json::nlohmann_json Threads::Threads ZLIB::ZLIB)
