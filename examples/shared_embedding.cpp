// Two teams of ranks train two models on one word table: word2vec's CBOW, and a text classifier.
// The training step is in shared_embedding.h.

#include "shared_embedding.h"

#include <cstdio>

#include "fingerprints.h"
#include "plumbing/checkpoints.h"
#include "plumbing/metrics.h"
#include "plumbing/progress.h"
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

  Batches batches;
  std::vector<Tensor> losses(2, zeros({}));
  Progress progress(world, layout.team, report, settings.steps, checkpoints.steps());

  while (checkpoints.steps() < settings.steps) {
    batches = trainer.load();
    losses = trainer.step(batches);
    progress.advance(losses[0], batches.size());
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

/// Each team evaluates its own model. The other goes along, since it owns rows of the tables.
void test(const dist::Group& world, const Trainer& trainer, const TextTask& task, const Settings& settings,
          Report& report) {
  const WordModels& models = trainer.models;

  const auto held_out = [&](const data::Dataset& dataset, int64_t batch_size) {
    data::LoaderOptions options = settings.loading(trainer.layout.team, batch_size);
    options.shuffle = false;
    options.seed = 0;  // the same negative samples in every run
    return data::Loader(dataset, options);
  };
  const auto cbow_loss_of = [&](const data::Batch& contexts) {
    const bool is_mine = trainer.layout.trains_cbow;
    const WordRows rows = models.fetch(is_mine ? contexts : data::Batch(), {});
    return is_mine ? models.cbow->loss(rows.contexts, rows.candidates) : Tensor();
  };
  const auto accuracy_of = [&](const data::Batch& texts) {
    const WordRows rows = models.fetch({}, texts);
    return models.classifier != nullptr ? models.classifier->accuracy(rows.texts, texts[1]) : Tensor();
  };

  const double cbow_loss = evaluate(world, held_out(task.contexts.held_out, settings.batch), cbow_loss_of);
  const double accuracy =
      evaluate(world, held_out(task.texts.held_out, settings.classifier_batch), accuracy_of);

  report.set("cbow_loss", cbow_loss);
  report.set("accuracy", accuracy);
  if (world.rank() == 0) std::printf("held out: accuracy %.4f, CBOW loss %.4f\n", accuracy, cbow_loss);
}

void run(const dist::Group& world, const Settings& settings, Report& report) {
  const TextTask task = load_text_task(settings.task, settings.seed, settings.memory_per_model());
  Trainer trainer(world, task, settings);

  warn_of_unfair_split(world, task);
  train(world, trainer, task, settings, report);
  test(world, trainer, task, settings, report);

  report_tables(trainer.layout, trainer.models, report);
  print_neighbours(world, trainer.models, task.vocabulary);
  if (!settings.save.empty()) save_models(trainer.layout, trainer.models, task, settings.save);
}

}  // namespace

int main(int argc, char** argv) {
  Settings settings = shared_embedding_settings(argc, argv);
  return run_job(settings, [&](const dist::Group& world, Report& report) {
    run(world, as_in_saved_run(world, settings), report);
  });
}
