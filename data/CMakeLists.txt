find_path(UTF8PROC_INCLUDE_DIR utf8proc.h REQUIRED)
find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)
find_package(ZLIB REQUIRED)

tandem_module(data USES core SOURCES
  batch.cpp corpus.cpp dataset.cpp loader.cpp npy.cpp open.cpp samples.cpp text.cpp transforms.cpp vocabulary.cpp
  fingerprint.cpp

  formats/cifar.cpp formats/columns.cpp formats/contents.cpp formats/csv.cpp formats/csv_cells.cpp
  formats/csv_doubts.cpp formats/csv_layout.cpp formats/csv_numbers.cpp formats/csv_opening.cpp formats/csv_options.cpp
  formats/decimal_marks.cpp formats/gzip.cpp formats/idx.cpp formats/index_cache.cpp formats/inflater.cpp
  formats/labelled_layout.cpp formats/labelled_row.cpp formats/labels.cpp formats/line_reader.cpp formats/marks.cpp
  formats/row_checker.cpp formats/safetensors.cpp formats/text_file.cpp formats/work_lock.cpp

  internal/file_names.cpp internal/passed_over.cpp internal/scratch_file.cpp internal/word_run.cpp
  internal/word_tally.cpp internal/words.cpp

  internal/feed.cpp internal/file_formats.cpp internal/find_files.cpp internal/lane_source.cpp internal/lanes.cpp
  internal/npy_header.cpp internal/order.cpp internal/prefetcher.cpp internal/row_file.cpp internal/rows.cpp
  internal/schedule.cpp internal/source.cpp internal/unicode.cpp internal/window_reader.cpp)

target_include_directories(tandem_data SYSTEM PRIVATE ${UTF8PROC_INCLUDE_DIR})
target_link_libraries(tandem_data PRIVATE ${UTF8PROC_LIBRARY} ZLIB::ZLIB)
tandem_use_vector_instructions(tandem_data)
