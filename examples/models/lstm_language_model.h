#pragma once

#include <tandem/tandem.h>

namespace tandem::examples {

/// Predicts each next word with two layers of LSTM.
struct LstmLanguageModel : nn::Module {
  nn::Embedding& words;
  nn::LSTM& lstm;
  nn::Linear& head;

  LstmLanguageModel(int64_t vocabulary, int64_t width)
      : words(add("words", nn::Embedding(vocabulary, width))),
        lstm(add("lstm", nn::LSTM(width, width, {.layers = 2}))),
        head(add("head", nn::Linear(width, vocabulary))) {}

  /// Both are [batch, length].
  Tensor loss(const Tensor& ids, const Tensor& next_ids) const {
    return cross_entropy(head(lstm(words(ids)).output), next_ids);
  }
};

}  // namespace tandem::examples
