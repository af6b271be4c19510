#pragma once

#include <tandem/data/dataset.h>
#include <tandem/data/vocabulary.h>

#include "texts.h"

namespace tandem::examples {

struct ContextOptions {
  int64_t window = 4;
  int64_t negatives = 5;

  /// word2vec's threshold, such as 0.001: a word that makes up more of the text than this is left out now and
  /// then. With 0, none is.
  double subsample = 0;
  uint64_t seed = 0;
};

/// CBOW's samples: one for each word that has a neighbour in its text. The fields are int32 ids:
///   [2 * window]     the words on either side, with padding beyond the text's ends
///   [1 + negatives]  the word itself, then others drawn anew each epoch, in proportion to count^0.75
/// They are streamed if all the words that the vocabulary counted would take more than `memory` bytes.
data::Dataset cbow_contexts(const Texts& texts, const data::Vocabulary& vocabulary, int64_t memory,
                            const ContextOptions& options = {});

}  // namespace tandem::examples
