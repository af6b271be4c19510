#pragma once

#include <tandem/tandem.h>

#include "models/word_models.h"
#include "settings.h"

namespace tandem::examples {

/// This rank's part of a step's samples. The batch of a model that it does not train has no fields.
struct Batches {
  data::Batch contexts, texts;

  int64_t size() const { return contexts.size() + texts.size(); }
};

/// One rank's part in training both models. All ranks make each call together.
class Trainer {
 public:
  Trainer(const dist::Group& world, const TextTask& task, const SharedEmbeddingSettings& settings)
      : layout(world, settings.layout, task.vocabulary.size() * settings.width * size_of(DType::float32)),
        models(layout, {task.vocabulary.size(), settings.width, std::ssize(task.classes),
                        settings.task.contexts.negatives}),
        sync(layout.team, models.parameters(), {.skip_non_finite = settings.skip_non_finite}),
        adam(models.optimizer(settings.lr, settings.classifier_lr)),
        contexts(task.contexts.training, settings.loading(layout.team, settings.batch)),
        texts(task.texts.training, settings.loading(layout.team, settings.classifier_batch)),
        weight_(settings.weight) {
    if (layout.share && !layout.together) sync.share(world, models.words().parameters("words"));

    for (int group = 0; group < adam.num_groups(); ++group) {
      first_rates_.push_back(adam.lr(group));
    }
  }

  Trainer(const Trainer&) = delete;

  Batches load() {
    return {layout.trains_cbow ? contexts.next() : data::Batch(),
            trains_classifier() ? texts.next() : data::Batch()};
  }

  /// Returns CBOW's loss and the classifier's. On a GPU it is one launch of a graph.
  std::vector<Tensor> step(const Batches& batches) { return captured_(batches.contexts, batches.texts); }

  void scale_rates(double factor) {
    for (int group = 0; group < adam.num_groups(); ++group) {
      adam.set_lr(first_rates_[group] * factor, group);
    }
  }

  const Layout layout;
  WordModels models;
  dist::GradientSync sync;
  optim::Adam adam;
  data::Loader contexts, texts;

 private:
  bool trains_classifier() const { return layout.trains_classifier && weight_ > 0; }

  std::vector<Tensor> train_on(const data::Batch& context_batch, const data::Batch& text_batch) {
    adam.zero_grad();
    const WordRows rows = models.fetch(context_batch, text_batch);

    Tensor cbow_loss = no_loss_, classifier_loss = no_loss_;
    if (layout.trains_cbow) cbow_loss = models.cbow->loss(rows.contexts, rows.candidates);
    if (trains_classifier())
      classifier_loss = cross_entropy((*models.classifier)(text_batch.bags(0), rows.texts), text_batch[1]);

    const Tensor weighted = weight_ == 1 ? classifier_loss : weight_ * classifier_loss;
    sync.backward({{cbow_loss, context_batch.size()}, {weighted, text_batch.size()}});
    adam.step();
    return {cbow_loss, classifier_loss};
  }

  using Step = std::function<std::vector<Tensor>(const data::Batch&, const data::Batch&)>;

  double weight_;
  std::vector<double> first_rates_;
  Tensor no_loss_ = zeros({}, {.device = layout.world.device()});
  dist::CapturedStep<Step> captured_{layout.world, std::bind_front(&Trainer::train_on, this)};
};

}  // namespace tandem::examples
