// Two teams of ranks train two models on one word table: word2vec's CBOW, and a text classifier.

#include <cstdio>

#include <tandem/tandem.h>

#include "models/word_models.h"
#include "plumbing/checkpoints.h"
#include "plumbing/metrics.h"
#include "plumbing/program.h"
#include "plumbing/progress.h"
#include "settings.h"
#include "text/results.h"
#include "text/task.h"

using namespace tandem;
using namespace tandem::examples;

namespace {

using Settings = SharedEmbeddingSettings;

void train(const dist::Group& world, const WordModels& models, const TextTask& task, const Settings& settings,
           Report& report) {
  // The first half of the ranks train CBOW and the rest the classifier. A rank that is alone trains both.
  const bool alone = world.size() == 1;
  const bool trains_cbow = alone || world.rank() < world.size() / 2;
  const bool trains_classifier = alone || !trains_cbow;
  const dist::Group team = world.split(trains_cbow ? "cbow" : "classifier");

  const NamedTensors own = trains_cbow ? models.cbow.parameters() : models.classifier.parameters();
  dist::GradientSync sync(team, alone ? models.parameters() : own,
                          {.skip_non_finite = settings.skip_non_finite});
  if (settings.share) sync.share(world, models.cbow.words.parameters("words"));

  optim::Adam adam = models.optimizer(trains_cbow, trains_classifier);
  const Tensor no_loss = zeros({}, {.device = world.device()});

  dist::CapturedStep step(world, [&](const data::Batch& contexts, const data::Batch& texts) {
    adam.zero_grad();
    const Tensor cbow_loss = trains_cbow ? models.cbow.loss(contexts) : no_loss;
    const Tensor classifier_loss = trains_classifier ? models.classifier.loss(texts) : no_loss;
    sync.backward(cbow_loss + classifier_loss, contexts.size() + texts.size());
    adam.step();
    return std::vector{cbow_loss, classifier_loss};
  });

  const auto loader = [&](const data::Dataset& dataset, int64_t batch_size) {
    return data::Loader(dataset, {.batch_size = batch_size,
                                  .seed = settings.seed,
                                  .shard = settings.shard(team),
                                  .device = world.device(),
                                  .memory_budget = settings.memory_per_model()});
  };
  data::Loader context_loader = loader(task.contexts.training, 1024);
  data::Loader text_loader = loader(task.texts.training, 256);

  // Each rank tracks what it trains, so the run resumes on any number of ranks.
  Checkpoints checkpoints(world, settings);
  checkpoints.track(world, {{"adam", adam}});
  if (settings.share) checkpoints.track(world, {{"words", models.cbow.words}});
  if (trains_cbow) checkpoints.track(world, {{"cbow", models.cbow}, {"contexts", context_loader}});
  if (trains_classifier)
    checkpoints.track(world, {{"classifier", models.classifier}, {"texts", text_loader}});
  checkpoints.resume();

  data::Batch contexts, texts;
  std::vector<Tensor> losses = {no_loss, no_loss};
  Progress progress(world, report, settings.steps, checkpoints.steps());

  while (checkpoints.steps() < settings.steps) {
    if (trains_cbow) contexts = context_loader.next();
    if (trains_classifier) texts = text_loader.next();

    losses = step(contexts, texts);
    progress.advance(losses[0], contexts.size() + texts.size());
    checkpoints.step();

    // Teams that share nothing would drift apart, until the faster one gave up waiting at the end.
    if (!settings.share && checkpoints.steps() % 100 == 0) world.barrier();
  }

  progress.finish();
  checkpoints.finish();
  report_skipped_steps(world, sync, report);
  report.set("cbow_training_loss", mean_over_ranks(world, losses[0].item(), contexts.size()));
  report.set("classifier_training_loss", mean_over_ranks(world, losses[1].item(), texts.size()));

  const Tensor& table = trains_cbow ? models.cbow.words.weight : models.classifier.words.weight;
  const Tensor checksum = tensor<int64_t>({dist::checksum({{"words", table}})});
  report.set("table_checksums", world.all_gather(checksum).to_vector<int64_t>());
}

/// Gives every rank the parameters that rank `root` has.
void copy_from_rank(const dist::Group& group, int root, const nn::Module& model) {
  for (const NamedTensor& parameter : model.parameters()) {
    group.broadcast(parameter.tensor.detach(), root);
  }
}

void run(const dist::Group& world, const Settings& settings, Report& report) {
  const TextTask task = load_text_task(settings.task, settings.seed, settings.memory_per_model());
  WordModels models(task.vocabulary.size(), std::ssize(task.classes), settings.share);
  models.to(world.device());

  train(world, models, task, settings, report);

  // Each team hands its model to the other, so that all ranks can help to evaluate both.
  copy_from_rank(world, 0, models.cbow);
  copy_from_rank(world, world.size() - 1, models.classifier);

  const Evaluation evaluation = {.memory_budget = settings.memory_per_model()};
  const double cbow_loss =
      evaluate(world, task.contexts.held_out, std::bind_front(&Cbow::loss, &models.cbow), evaluation);
  const double accuracy = evaluate(world, task.texts.held_out,
                                   std::bind_front(&Classifier::accuracy, &models.classifier), evaluation);
  report.set("cbow_loss", cbow_loss);
  report.set("accuracy", accuracy);

  if (world.rank() != 0) return;

  std::printf("held out: accuracy %.4f, CBOW loss %.4f\n", accuracy, cbow_loss);
  print_neighbours(models.cbow.words.weight, task.vocabulary);
  if (!settings.save.empty()) save_models(models, task, settings.save);
}

}  // namespace

int main(int argc, char** argv) {
  Settings settings = shared_embedding_settings(argc, argv);
  return run_job(settings, [&](const dist::Group& world, Report& report) { run(world, settings, report); });
}
