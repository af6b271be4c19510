#pragma once

#include <tandem/data/corpus.h>
#include <tandem/data/dataset.h>
#include <tandem/data/vocabulary.h>

#include "contexts.h"
#include "labels.h"

namespace tandem::examples {

struct TextTaskOptions {
  std::string text = {};      ///< Files for CBOW. Without one, it learns from the labelled texts.
  std::string labelled = {};  ///< Files of label, tab, text. Without one, WordNet's glosses.
  int64_t labels = 0;         ///< The classifier trains on this many random rows, or on all if 0.

  data::CorpusOptions format = {.labelled = true};  ///< Of the labelled files.
  std::optional<HoldingOut> holding_out = {};  ///< Of the labelled texts. By default it suits their labels.

  int64_t min_count = 3;    ///< Words that training sees less often are left out.
  int64_t text_words = 32;  ///< That the classifier reads of a text, or all if 0.
  ContextOptions contexts = {};
  bool needs_labels = true;  ///< Otherwise a `text` of its own is enough.
};

/// One text in ten is held out.
template <class Part>
struct Split {
  Part training;
  Part held_out;
};

/// The data of both models.
struct TextTask {
  data::Vocabulary vocabulary;
  std::vector<std::string> classes;

  Split<data::Dataset> contexts;  ///< As `cbow_contexts` describes them.
  Split<data::Dataset> texts;     ///< Their words, as bags or as int32 with padding, and an int64 label.

  LabelSurvey labels;
  std::string text_fingerprint = "none";  ///< Of the lines that CBOW trains on, if it has its own.
};

/// A model's samples stay on disk, to be streamed, if they would take more than `memory` bytes.
TextTask load_text_task(const TextTaskOptions& options = {}, uint64_t seed = 0, int64_t memory = 512 << 20);

}  // namespace tandem::examples
