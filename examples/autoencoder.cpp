// Data-parallel training of a small autoencoder. Any number of ranks computes what one would.

#include "models/autoencoder.h"

#include <cstdio>

#include <tandem/tandem.h>

#include "fingerprints.h"
#include "plumbing/checkpoints.h"
#include "plumbing/metrics.h"
#include "plumbing/program.h"
#include "plumbing/progress.h"
#include "reconstruction.h"
#include "settings.h"

using namespace tandem;
using namespace tandem::examples;

namespace {

using Settings = AutoencoderSettings;

optim::Optimizer make_optimizer(const NamedTensors& parameters, const Settings& settings) {
  const double lr = settings.lr;
  const double decay = settings.weight_decay;

  if (settings.optimizer == "adam") return optim::Adam(parameters, {.lr = lr, .weight_decay = decay});
  if (settings.optimizer == "adamw") return optim::AdamW(parameters, {.lr = lr, .weight_decay = decay});
  return optim::SGD(parameters, {.lr = lr, .momentum = settings.momentum, .weight_decay = decay});
}

void train(const dist::Group& world, Autoencoder& model, const data::Dataset& rows, const Settings& settings,
           Report& report) {
  dist::GradientSync sync(world, model.parameters(), {.skip_non_finite = settings.skip_non_finite});
  optim::Optimizer optimizer = make_optimizer(model.parameters(), settings);

  dist::CapturedStep step(world, [&](const data::Batch& batch) {
    optimizer.zero_grad();
    Tensor loss = model.loss(batch);
    sync.backward(loss, batch.size());
    optimizer.step();
    return loss;
  });

  data::Loader loader(rows, {.batch_size = settings.batch,
                             .shuffle = settings.shuffle,
                             .seed = settings.seed,
                             .shard = settings.shard(world),
                             .device = world.device(),
                             .memory_budget = settings.memory_budget()});

  Checkpoints checkpoints(world, settings);
  checkpoints.track(world, {{"model", model}, {"optimizer", optimizer}, {"data", loader}});
  checkpoints.resume([&] { return fingerprints_of(settings); });

  Tensor last_loss = zeros({});
  int64_t last_rows = 0;
  Progress progress(world, report, settings.epochs * loader.batches_per_epoch(), checkpoints.steps());

  while (loader.epoch() < settings.epochs) {
    for (const data::Batch& batch : loader) {
      last_loss = step(batch);
      last_rows = batch.size();
      progress.advance(last_loss, last_rows);
      checkpoints.step();
    }
  }

  progress.finish();
  checkpoints.finish();
  report_skipped_steps(world, sync, report);
  report.set("training_loss", mean_over_ranks(world, last_loss.item(), last_rows));
}

void run(const dist::Group& world, const Settings& settings, Report& report) {
  if (settings.ignores_momentum && world.rank() == 0)
    std::fputs("warning: only SGD uses --momentum\n", stderr);

  const data::Dataset rows = settings.data.empty() ? data::from_tensors({rand({6400, 10})})
                                                   : data::open(settings.data, settings.table);

  int64_t features = 1;
  for (const int64_t size : rows.fields().front().shape) {
    features *= size;
  }

  Autoencoder model(features, settings.hidden);
  if (!settings.init.empty()) model.load_state_dict(load(settings.init));
  model.to(world.device());

  Autoencoder untrained(features, settings.hidden);
  untrained.to(world.device());
  untrained.load_state_dict(model.state_dict());

  train(world, model, rows, settings, report);

  const double loss = evaluate_reconstruction(world, model, untrained, rows, settings);
  report.set("loss", loss);

  if (world.rank() != 0) return;

  std::printf("loss over all rows: %.6g\n", loss);
  if (!settings.save.empty()) save(model.state_dict(), settings.save);
}

}  // namespace

int main(int argc, char** argv) {
  Settings settings = autoencoder_settings(argc, argv);
  return run_job(settings, [&](const dist::Group& world, Report& report) { run(world, settings, report); });
}
