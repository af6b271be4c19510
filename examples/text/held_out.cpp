#include "held_out.h"

#include <cmath>
#include <cstdio>

#include "plumbing/metrics.h"

namespace tandem::examples {
namespace {

data::Loader held_out_loader(const Trainer& trainer, const SharedEmbeddingSettings& settings,
                             const data::Dataset& dataset, int64_t batch_size, bool shuffle) {
  data::LoaderOptions options = settings.loading(trainer.layout.team, batch_size);
  options.shuffle = shuffle;
  options.seed = 0;  // the same negative samples in every run
  return data::Loader(dataset, options);
}

/// Shuffled, since files are often sorted by label.
std::vector<data::Batch> some_batches(data::Loader loader, int64_t count) {
  std::vector<data::Batch> batches;

  while (std::ssize(batches) < std::min(count, loader.batches_per_epoch())) {
    batches.push_back(loader.next());
  }
  return batches;
}

double cbow_loss_on(const Trainer& trainer, auto&& batches) {
  const NoGrad no_grad;
  const bool is_mine = trainer.layout.trains_cbow;
  dist::Mean loss;

  for (const data::Batch& contexts : batches) {
    const WordRows rows = trainer.models.fetch(is_mine ? contexts : data::Batch(), {});
    if (is_mine) loss.add(trainer.models.cbow->loss(rows.contexts, rows.candidates), contexts.size());
  }
  return loss.result(trainer.layout.world);
}

double accuracy_on(const Trainer& trainer, auto&& batches) {
  const NoGrad no_grad;
  const Classifier* classifier = trainer.models.classifier;
  dist::Accuracy accuracy;

  for (const data::Batch& texts : batches) {
    const WordRows rows = trainer.models.fetch({}, texts);
    if (classifier == nullptr) continue;

    // With a class that never wins, since a user's file may have only one.
    accuracy.add(pad((*classifier)(texts.bags(0), rows.texts), {0, 1}, {.value = -INFINITY}), texts[1]);
  }
  return accuracy.result(trainer.layout.world);
}

}  // namespace

void test_models(const Trainer& trainer, const TextTask& task, const SharedEmbeddingSettings& settings,
                 Report& report) {
  const double cbow_loss = cbow_loss_on(
      trainer, held_out_loader(trainer, settings, task.contexts.held_out, settings.batch, false));
  const double accuracy = accuracy_on(
      trainer, held_out_loader(trainer, settings, task.texts.held_out, settings.classifier_batch, false));
  check_finite(cbow_loss + accuracy);

  const dist::Group& world = trainer.layout.world;
  warn_if_worse(world, cbow_loss, 0.7, "guessing");

  report.set("cbow_loss", cbow_loss);
  if (settings.weight > 0) report.set("accuracy", accuracy);
  if (world.rank() != 0) return;

  std::fputs("held out: ", stdout);
  if (settings.weight > 0) std::printf("accuracy %.4f, ", accuracy);
  std::printf("CBOW loss %.4f\n", cbow_loss);
}

Interim::Interim(const Trainer& trainer, const TextTask& task, const SharedEmbeddingSettings& settings,
                 int64_t steps, Report& report)
    : trainer_(trainer),
      report_(report),
      classifies_(settings.weight > 0),
      steps_(steps),
      every_(std::clamp<int64_t>(steps / 10, 20, 1000)),
      classifier_curve_(report, "classifier_loss", trainer.layout.world, steps, !settings.logdir.empty()) {
  if (steps < every_) return;

  // So that it costs about a hundredth of the time.
  const int64_t batches = 1 + std::min<int64_t>(every_ / 50, 7);
  contexts_ =
      some_batches(held_out_loader(trainer, settings, task.contexts.held_out, settings.batch, true), batches);
  texts_ = some_batches(
      held_out_loader(trainer, settings, task.texts.held_out, settings.classifier_batch, true), batches);
}

void Interim::add(int64_t step, const Batches& batches, const std::vector<Tensor>& losses,
                  const Progress& progress) {
  const dist::Group& world = trainer_.layout.world;

  classifier_curve_.add(losses[1], batches.texts.size(), step);
  if (step % every_ == 0 || step == steps_) classifier_curve_.flush();
  if (step % every_ != 0) return;

  const double cbow_loss = mean_over_ranks(world, losses[0].item(), batches.contexts.size());
  const double classifier_loss = mean_over_ranks(world, losses[1].item(), batches.texts.size());
  const double held_out_loss = cbow_loss_on(trainer_, contexts_);
  const double accuracy = accuracy_on(trainer_, texts_);

  char line[160];
  const int length =
      std::snprintf(line, sizeof line, "CBOW: loss %.4g, held-out loss %.4g", cbow_loss, held_out_loss);
  report_.plot("held_out/cbow_loss", held_out_loss, step);

  if (classifies_) {
    std::snprintf(line + length, sizeof line - length, "  classifier: loss %.4g, held-out accuracy %.3f",
                  classifier_loss, accuracy);
    report_.plot("held_out/accuracy", accuracy, step);
  }
  progress.note(line);
}

}  // namespace tandem::examples
