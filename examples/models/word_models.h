#pragma once

#include <tandem/tandem.h>

#include "text/layout.h"

namespace tandem::examples {

struct WordSizes {
  int64_t vocabulary;
  int64_t width;
  int64_t classes;
  int64_t negatives = 5;
};

/// What a step needs of the tables.
struct WordRows {
  dist::Fetched contexts = {};
  dist::Fetched candidates = {};
  dist::Fetched texts = {};
};

/// A vector for each word, drawn from N(0, 0.1²).
inline dist::ShardedTable word_table(const Layout& layout, const WordSizes& sizes) {
  dist::ShardedTable table(layout.word_owners, sizes.vocabulary, sizes.width,
                           {.padding_id = data::Vocabulary::padding_id});

  const NoGrad no_grad;
  table.weight *= 0.1;
  return table;
}

/// word2vec's continuous bag of words: tells the word in the middle of a context from some random ones.
struct Cbow : nn::Module {
  dist::ShardedTable& words;
  dist::ShardedTable& output;
  Tensor& is_middle;

  Cbow(const Layout& layout, const WordSizes& sizes)
      : words(add("words", word_table(layout, sizes))),
        output(add("output", dist::ShardedTable(layout.output_owners, sizes.vocabulary, sizes.width))),
        is_middle(add_buffer("is_middle", pad(ones({1}), {0, sizes.negatives}))) {
    output.weight.detach().fill_(0);
  }

  Tensor loss(const dist::Fetched& contexts, const dist::Fetched& candidates) const {
    const Tensor means = embedding_bag(contexts.ids, contexts.rows);
    const Tensor scores = embedding_scores(candidates.ids, candidates.rows, means);
    return binary_cross_entropy_with_logits(scores, is_middle.expand(scores.shape()));
  }
};

/// Tells a text's class from the mean of its words.
struct Classifier : nn::Module {
  dist::ShardedTable& words;
  nn::Sequential& head;

  Classifier(const Layout& layout, const WordSizes& sizes)
      : words(add("words", word_table(layout, sizes))),
        head(add("head", nn::Sequential(nn::Linear(sizes.width, 128, {.activation = Activation::relu}),
                                        nn::Linear(128, sizes.classes)))) {}

  /// `fetched` is for the ids of `texts`.
  Tensor operator()(Bags texts, const dist::Fetched& fetched) const {
    texts.ids = fetched.ids;
    return head(embedding_bag(texts, fetched.rows));
  }
};

/// The models that this rank trains or owns rows of, on its device. Any other is null.
struct WordModels : nn::Module {
  Cbow* cbow = nullptr;
  Classifier* classifier = nullptr;

  /// Collective. The first weights are the same in any layout.
  WordModels(const Layout& layout, const WordSizes& sizes);

  /// CBOW's word table if this rank has that model, or else the classifier's.
  dist::ShardedTable& words() const { return cbow != nullptr ? cbow->words : classifier->words; }

  /// Collective: one round of exchanges for all tables. A batch may be left without fields.
  WordRows fetch(const data::Batch& contexts, const data::Batch& texts) const;

  /// Its parameters have names that are the same on all ranks. Adam is lazy for the tables, so that a step
  /// touches only the rows that it used.
  optim::Adam optimizer(double table_lr, double layer_lr) const;

  /// Starts the word tables from a file of vectors. Returns how many words it has.
  int64_t load_vectors(const std::string& path, const data::Vocabulary& vocabulary) const;

 private:
  bool share_;
};

}  // namespace tandem::examples
