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
        models(layout, {task.vocabulary.size(), settings.width, std::ssize(task.classes)}),
        sync(layout.team, models.parameters(), {.skip_non_finite = settings.skip_non_finite}),
        adam(models.optimizer()),
        contexts(task.contexts.training, settings.loading(layout.team, settings.batch)),
        texts(task.texts.training, settings.loading(layout.team, settings.classifier_batch)) {
    if (layout.share && !layout.together) sync.share(world, models.words().parameters("words"));
  }

  Trainer(const Trainer&) = delete;

  Batches load() {
    return {layout.trains_cbow ? contexts.next() : data::Batch(),
            layout.trains_classifier ? texts.next() : data::Batch()};
  }

  /// Returns CBOW's loss and the classifier's. On a GPU it is one launch of a graph.
  std::vector<Tensor> step(const Batches& batches) { return captured_(batches.contexts, batches.texts); }

  const Layout layout;
  WordModels models;
  dist::GradientSync sync;
  optim::Adam adam;
  data::Loader contexts, texts;

 private:
  std::vector<Tensor> train_on(const data::Batch& context_batch, const data::Batch& text_batch) {
    adam.zero_grad();
    const WordRows rows = models.fetch(context_batch, text_batch);

    Tensor cbow_loss = no_loss_, classifier_loss = no_loss_;
    if (layout.trains_cbow) cbow_loss = models.cbow->loss(rows.contexts, rows.candidates);
    if (layout.trains_classifier) classifier_loss = models.classifier->loss(rows.texts, text_batch[1]);

    sync.backward({{cbow_loss, context_batch.size()}, {classifier_loss, text_batch.size()}});
    adam.step();
    return {cbow_loss, classifier_loss};
  }

  using Step = std::function<std::vector<Tensor>(const data::Batch&, const data::Batch&)>;

  Tensor no_loss_ = zeros({}, {.device = layout.world.device()});
  dist::CapturedStep<Step> captured_{layout.world, std::bind_front(&Trainer::train_on, this)};
};

}  // namespace tandem::examples
