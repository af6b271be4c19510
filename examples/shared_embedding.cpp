// Two teams of ranks train two models on one word table: word2vec's CBOW, and a text classifier.
// The training step is in shared_embedding.h.

#include "shared_embedding.h"

#include <cstdio>

#include "fingerprints.h"
#include "plumbing/checkpoints.h"
#include "plumbing/metrics.h"
#include "plumbing/progress.h"
#include "text/held_out.h"
#include "text/predict.h"
#include "text/results.h"
#include "text/resuming.h"

using namespace tandem;
using namespace tandem::examples;

namespace {

using Settings = SharedEmbeddingSettings;

void train(const dist::Group& world, Trainer& trainer, const TextTask& task, const Settings& settings,
           Report& report) {
  const Layout& layout = trainer.layout;
  WordModels& models = trainer.models;

  // Each rank tracks what it holds, so the run resumes in any layout.
  Checkpoints checkpoints(world, settings);
  checkpoints.track(world, {{"adam", trainer.adam}});
  if (layout.share) checkpoints.track(world, {{"words", models.words()}});
  if (models.cbow != nullptr) checkpoints.track(world, {{"cbow", *models.cbow}});
  if (layout.trains_cbow) checkpoints.track(world, {{"contexts", trainer.contexts}});
  if (layout.trains_classifier)
    checkpoints.track(world, {{"classifier", *models.classifier}, {"texts", trainer.texts}});
  checkpoints.resume([&] { return fingerprints_of(settings, task); });

  if (!settings.init_vectors.empty() && checkpoints.steps() == 0) {
    const int64_t found = models.load_vectors(settings.init_vectors, task.vocabulary);
    if (world.rank() == 0)
      std::fprintf(stderr, "%ld of %ld words start from their vectors\n", found, task.vocabulary.size() - 1);
  }

  const int64_t steps =
      settings.epochs ? *settings.epochs * trainer.contexts.batches_per_epoch() : settings.steps;
  Batches batches;
  std::vector<Tensor> losses(2, zeros({}));
  Interim interim(trainer, task, settings, steps, report);
  Progress progress(world, layout.team, report, steps, checkpoints.steps());

  while (checkpoints.steps() < steps) {
    if (settings.decays) trainer.scale_rates(1 - static_cast<double>(checkpoints.steps()) / steps);

    batches = trainer.load();
    losses = trainer.step(batches);
    progress.advance(losses[0], batches.size());
    interim.add(checkpoints.steps() + 1, batches, losses, progress);
    checkpoints.step();

    // Teams that share nothing would drift apart, until the faster one gave up waiting at the end.
    if (!layout.share && checkpoints.steps() % 100 == 0) world.barrier();
  }

  progress.finish();
  checkpoints.finish();
  report_skipped_steps(world, trainer.sync, report);
  report.set("cbow_training_loss", mean_over_ranks(world, losses[0].item(), batches.contexts.size()));
  report.set("classifier_training_loss", mean_over_ranks(world, losses[1].item(), batches.texts.size()));
}

void run(const dist::Group& world, const Settings& settings, Report& report) {
  const TextTask task = load_text_task(settings.task, settings.seed, settings.memory_per_model());
  Trainer trainer(world, task, settings);

  warn_of_unfair_split(world, task);
  train(world, trainer, task, settings, report);
  test_models(trainer, task, settings, report);

  report_tables(trainer.layout, trainer.models, report);
  print_neighbours(world, trainer.models, task.vocabulary);
  if (!settings.save.empty()) save_models(trainer.layout, trainer.models, task, settings);

  if (!settings.logdir.empty()) {
    save_word_vectors(trainer.layout, trainer.models, task.vocabulary, settings.logdir,
                      {.format = data::VectorFormat::projector, .limit = 10'000});
  }
}

}  // namespace

int main(int argc, char** argv) {
  Settings settings = shared_embedding_settings(argc, argv);
  return run_job(settings, [&](const dist::Group& world, Report& report) {
    if (settings.predict.empty()) return run(world, as_in_saved_run(world, settings), report);
    if (world.rank() == 0) predict_labels(settings.load, settings.predict, world.device());
  });
}
