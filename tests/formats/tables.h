#pragma once

#include "support/testing.h"

// All that a user's file holds, by way of the public functions.
namespace tandem::test {

inline Tensor all_rows(const data::Dataset& dataset) {
  return data::Loader(dataset, {.batch_size = dataset.size(), .shuffle = false}).next()[0];
}

inline Tensor table_of(const std::string& bytes, const data::TableOptions& options = {}) {
  const ScratchFolder folder;
  return all_rows(data::open(folder.write("rows.csv", bytes), options));
}

inline Tensor rows_of_width(int64_t width, const std::vector<float>& values) {
  return tensor(values).reshape({-1, width});
}

inline data::LabelledText all_texts(const data::Corpus& corpus) {
  data::LabelledText rows = {.classes = corpus.classes()};

  corpus.read(0, corpus.size(), [&](std::string_view text, int64_t label) {
    rows.texts.emplace_back(text);
    rows.labels.push_back(label);
  });
  return rows;
}

}  // namespace tandem::test
