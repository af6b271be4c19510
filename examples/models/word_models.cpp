#include "word_models.h"

namespace tandem::examples {
namespace {

/// Moves the default generator as if a table had been drawn. Its counter takes a step for four numbers.
void skip_table(const WordSizes& sizes) {
  const StateDict state = default_generator().state_dict();
  state.at("seed_and_counter").data<int64_t>()[1] += (sizes.vocabulary * sizes.width + 3) / 4;
  default_generator().load_state_dict(state);
}

Tensor ids_in(const data::Batch& batch, int64_t field) {
  return batch.begin() == batch.end() ? Tensor() : batch.bags(field).ids;
}

}  // namespace

WordModels::WordModels(const Layout& layout, const WordSizes& sizes) : share_(layout.share) {
  if (layout.trains_cbow || layout.world_owns_all) {
    cbow = &add("cbow", Cbow(layout, sizes));
  } else {
    skip_table(sizes);
    skip_table(sizes);
  }

  if (layout.trains_classifier) {
    classifier = &add("classifier", Classifier(layout, sizes));
  } else if (layout.world_owns_all) {
    word_table(layout, sizes);  // The other team is making the classifier's, which takes all its owners.
  }

  if (cbow != nullptr && classifier != nullptr && layout.share)
    nn::tie(classifier->words.weight, cbow->words.weight);
  to(layout.world.device());
}

WordRows WordModels::fetch(const data::Batch& contexts, const data::Batch& texts) const {
  if (cbow == nullptr) return {.texts = classifier->words.fetch(ids_in(texts, 0))};

  const dist::Lookup around = {cbow->words, ids_in(contexts, 0)};
  const dist::Lookup candidates = {cbow->output, ids_in(contexts, 1)};

  if (classifier == nullptr) {
    const auto rows = dist::fetch({around, candidates});
    return {rows[0], rows[1]};
  }

  const auto rows = dist::fetch({around, candidates, {classifier->words, ids_in(texts, 0)}});
  return {rows[0], rows[1], rows[2]};
}

optim::Adam WordModels::optimizer(double table_lr, double layer_lr) const {
  const optim::AdamOptions lazy = {.lr = table_lr, .lazy = true};
  optim::Adam adam({}, lazy);

  if (cbow != nullptr || share_) adam.add_group(words().parameters("cbow.words"), lazy);
  if (cbow != nullptr) adam.add_group(cbow->output.parameters("cbow.output"), lazy);
  if (classifier == nullptr) return adam;

  if (!share_) adam.add_group(classifier->words.parameters("classifier.words"), lazy);
  adam.add_group(classifier->head.parameters("classifier.head"), {.lr = layer_lr});
  return adam;
}

int64_t WordModels::load_vectors(const std::string& path, const data::Vocabulary& vocabulary) const {
  if (!share_ && cbow != nullptr && classifier != nullptr)
    data::load_vectors(path, vocabulary, classifier->words.weight);
  return data::load_vectors(path, vocabulary, words().weight);
}

}  // namespace tandem::examples
