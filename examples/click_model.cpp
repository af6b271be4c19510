// Trains a DLRM on a click log, with its tables sharded over all ranks.

#include <cstdio>

#include <tandem/tandem.h>

#include "clicks/synthetic_log.h"
#include "fingerprints.h"
#include "plumbing/checkpoints.h"
#include "plumbing/metrics.h"
#include "plumbing/progress.h"
#include "settings.h"

using namespace tandem;
using namespace tandem::examples;

namespace {

using Settings = ClickModelSettings;

enum Field { clicks, counts, ids };

/// Criteo's layout.
data::Dataset open_log(const Settings& settings) {
  const data::Table log(
      settings.data,
      {data::integers(1, {.limit = 2}), data::floats(data::Columns::range(2, 14), {.gap = 0}),
       data::categories(data::Columns::range(15, 14 + settings.model.tables),
                        {.gap = "", .hash_rows = settings.model.rows})},
      settings.table);

  if (log.dataset().size() < 10)
    throw Error(settings.data + " needs at least 10 rows, since one in ten is held out");
  return log.dataset();
}

data::Loader loader_of(const dist::Group& world, const data::Dataset& rows, const Settings& settings,
                       bool shuffle) {
  return data::Loader(rows, {.batch_size = settings.batch,
                             .shuffle = shuffle,
                             .seed = settings.seed,
                             .shard = settings.shard(world),
                             .device = world.device(),
                             .memory_budget = settings.memory_budget()});
}

void train(const dist::Group& world, Dlrm& model, const data::Dataset& rows, const Settings& settings,
           Report& report) {
  dist::GradientSync sync(world, model.parameters(), {.skip_non_finite = settings.skip_non_finite});
  optim::RowWiseAdagrad adagrad(model.tables.parameters("tables"), {.lr = settings.lr, .eps = settings.eps});
  optim::Adam adam(model.layers(), {.lr = settings.lr / 25});

  dist::CapturedStep step(world, [&](const data::Batch& batch) {
    adagrad.zero_grad();
    adam.zero_grad();

    Tensor loss =
        binary_cross_entropy_with_logits(model(batch[counts], batch[ids]), batch[clicks].to(DType::float32));
    sync.backward(loss, batch.size());

    adagrad.step();
    adam.step();
    return loss;
  });

  data::Loader loader = loader_of(world, rows, settings, true);
  Checkpoints checkpoints(world, settings);
  checkpoints.track(world, {{"model", model}, {"adagrad", adagrad}, {"adam", adam}, {"data", loader}});
  checkpoints.resume([&] { return fingerprints_of(settings); });

  Progress progress(world, report, settings.epochs * loader.batches_per_epoch(), checkpoints.steps());
  while (loader.epoch() < settings.epochs) {
    for (const data::Batch& batch : loader) {
      progress.advance(step(batch), batch.size());
      checkpoints.step();
    }
  }

  progress.finish();
  checkpoints.finish();
  report_skipped_steps(world, sync, report);
}

void test(const dist::Group& world, const Dlrm& model, const data::Dataset& rows, const Settings& settings,
          Report& report) {
  const NoGrad no_grad;
  dist::Auc area;
  dist::Mean losses;

  for (const data::Batch& batch : loader_of(world, rows, settings, false)) {
    const Tensor logits = model(batch[counts], batch[ids]);
    area.add(logits, batch[clicks]);
    losses.add(binary_cross_entropy_with_logits(logits, batch[clicks].to(DType::float32), {Reduction::none}));
  }

  const double auc = area.result(world), loss = losses.result(world);
  check_finite(loss);
  report.set("auc", auc);
  report.set("loss", loss);
  if (world.rank() != 0) return;

  if (std::isnan(auc))
    std::fputs("warning: all held-out rows have the same label, so there is no AUC\n", stderr);
  std::printf("held out: AUC %.4f, loss %.4f\n", auc, loss);
}

void run(const dist::Group& world, const Settings& settings, Report& report) {
  const bool is_synthetic = settings.data.empty();
  if (is_synthetic && world.rank() == 0)
    std::fputs("there is no --data, so this trains on a synthetic log\n", stderr);
  report.set("synthetic", is_synthetic);

  const data::Dataset log = is_synthetic ? synthetic_log(settings.model) : open_log(settings);
  const auto [training, held_out] = data::random_split(log, log.size() / 10);

  Dlrm model(world, settings.model);
  train(world, model, training, settings, report);
  test(world, model, held_out, settings, report);

  if (!settings.save.empty()) dist::save(world, model.state_dict(), settings.save);
}

}  // namespace

int main(int argc, char** argv) {
  Settings settings = click_model_settings(argc, argv);
  return run_job(settings, [&](const dist::Group& world, Report& report) { run(world, settings, report); });
}
