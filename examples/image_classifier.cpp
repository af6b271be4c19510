// Data-parallel training of a convolutional network, on Fashion-MNIST or CIFAR-10.

#include <cmath>
#include <cstdio>

#include <tandem/tandem.h>

#include "fingerprints.h"
#include "images/image_sets.h"
#include "models/image_models.h"
#include "plumbing/checkpoints.h"
#include "plumbing/metrics.h"
#include "plumbing/program.h"
#include "plumbing/progress.h"
#include "settings.h"

using namespace tandem;
using namespace tandem::examples;

namespace {

constexpr int64_t classes = 10;

using Settings = ImageClassifierSettings;

optim::Optimizer make_optimizer(const NamedTensors& parameters, const Settings& settings) {
  if (settings.is_small()) return optim::Adam(parameters, {.lr = settings.lr});
  return optim::SGD(parameters, {.lr = settings.lr, .momentum = 0.9, .weight_decay = 5e-4, .nesterov = true});
}

optim::Curve make_curve(int64_t steps, const Settings& settings) {
  if (settings.is_small() || steps == 0) return [](int64_t) { return 1.0; };
  return optim::cosine_decay({.warmup = steps / 5, .steps = steps});
}

void train(const dist::Group& world, nn::Sequential& model, const data::Dataset& images,
           const Settings& settings, Report& report) {
  data::Loader loader(images, {.batch_size = settings.batch,
                               .seed = settings.seed,
                               .shard = settings.shard(world),
                               .device = world.device(),
                               .memory_budget = settings.memory_budget()});
  const int64_t steps = settings.epochs * loader.batches_per_epoch();

  dist::GradientSync sync(world, model.parameters(), {.skip_non_finite = settings.skip_non_finite});
  optim::Optimizer optimizer = make_optimizer(model.parameters(), settings);
  optim::Schedule schedule(optimizer, make_curve(steps, settings));

  dist::CapturedStep step(world, [&](const data::Batch& batch) {
    optimizer.zero_grad();
    Tensor loss =
        cross_entropy(model(batch[0]), batch[1], {.label_smoothing = settings.is_small() ? 0 : 0.1});
    sync.backward(loss, batch.size());
    optimizer.step();
    return loss;
  });

  Checkpoints checkpoints(world, settings);
  checkpoints.track(world,
                    {{"model", model}, {"optimizer", optimizer}, {"schedule", schedule}, {"data", loader}});
  checkpoints.resume([&] { return fingerprints_of(settings); });

  Progress progress(world, report, steps, checkpoints.steps());
  int64_t own_images = 0;

  while (checkpoints.steps() < steps) {
    const data::Batch batch = loader.next();
    progress.advance(step(batch), batch.size());
    own_images += batch.size();

    schedule.step();
    checkpoints.step();
  }

  const double seconds = progress.finish();
  checkpoints.finish();
  report_skipped_steps(world, sync, report);

  const Tensor all_images = tensor<int64_t>({own_images});
  world.all_reduce(all_images);
  report.set("images_per_second", all_images.item() / seconds);
}

void test(const dist::Group& world, const nn::Sequential& model, const data::Dataset& images,
          const Settings& settings, Report& report) {
  dist::Accuracy hits;

  const auto loss_of = [&](const data::Batch& batch) {
    const Tensor logits = model(batch[0]);
    hits.add(logits, batch[1]);
    return cross_entropy(logits, batch[1]);
  };
  const double loss =
      evaluate(world, images, loss_of, {.rows_per_rank = 256, .memory_budget = settings.memory_budget()});
  const double accuracy = hits.result(world);

  if (settings.epochs > 0) warn_if_worse(world, loss, std::log(classes), "guessing");
  report.set("loss", loss);
  report.set("accuracy", accuracy);
  if (world.rank() == 0) std::printf("test accuracy %.4f, loss %.4f\n", accuracy, loss);
}

void run(const dist::Group& world, const Settings& settings, Report& report) {
  const ImageSets images = open_image_sets(settings.data, !settings.is_small());
  const Shape& image = images.training.fields()[0].shape;

  nn::Sequential model = settings.is_small() ? small_network(image, classes) : resnet9(image, classes);
  model.to(world.device());
  report.set("model", settings.model);

  train(world, model, images.training, settings, report);

  model.eval();
  const dist::AveragedBuffers averaged(world, model.buffers(), settings.own_part);
  test(world, model, images.test, settings, report);

  if (world.rank() == 0 && !settings.save.empty()) save(model.state_dict(), settings.save);
}

}  // namespace

int main(int argc, char** argv) {
  Settings settings = image_classifier_settings(argc, argv);
  return run_job(settings, [&](const dist::Group& world, Report& report) { run(world, settings, report); });
}
