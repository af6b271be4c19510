#pragma once

#include <tandem/data/corpus.h>
#include <tandem/data/dataset.h>
#include <tandem/data/vocabulary.h>

namespace tandem::data {

struct TextOptions {
  /// Each text is cut to this many ids, or filled up with padding. Without it, the field is bags.
  std::optional<int64_t> length = {};
};

/// A sample for each text: its int64 ids, and then its label if the corpus has classes. It is streamed as
/// files are.
Dataset from_texts(const Corpus& corpus, const Vocabulary& vocabulary, const TextOptions& options = {});

}  // namespace tandem::data
