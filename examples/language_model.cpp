// Trains a small GPT over bytes, cut into pipeline stages, replicated, or both. Every layout computes what
// one rank would.

#include <algorithm>
#include <cmath>
#include <cstdio>

#include <tandem/tandem.h>

#include "fingerprints.h"
#include "models/gpt.h"
#include "plumbing/checkpoints.h"
#include "plumbing/metrics.h"
#include "plumbing/program.h"
#include "plumbing/progress.h"
#include "settings.h"
#include "text/bytes.h"

using namespace tandem;
using namespace tandem::examples;

namespace {

using Settings = LanguageModelSettings;

optim::Optimizer make_optimizer(const NamedTensors& parameters, const Settings& settings) {
  if (settings.optimizer == "sgd") return optim::SGD(parameters, {.lr = settings.lr});
  return optim::AdamW(parameters, {.lr = settings.lr, .beta2 = 0.99});
}

int64_t bytes_in(const StateDict& state) {
  int64_t bytes = 0;
  for (const auto& [name, tensor] : state.tensors) {
    bytes += tensor.nbytes();
  }
  return bytes;
}

std::vector<int64_t> from_each_rank(const dist::Group& world, int64_t value) {
  return world.all_gather(tensor<int64_t>({value})).to_vector<int64_t>();
}

Gpt make_stage(const dist::Pipeline& pipeline, const Settings& settings) {
  Gpt model(settings.model, pipeline.stage(), pipeline.stages());

  try {
    model.to(pipeline.replicas().device());
  } catch (const OutOfMemory& error) {
    throw OutOfMemory(std::string(error.what()) + "; this rank's weights alone take " +
                      std::to_string(bytes_in(model.state_dict())) + " bytes, so use more --stages");
  }
  return model;
}

void train(const dist::Group& world, dist::Pipeline& pipeline, Gpt& model, const ByteSequences& sequences,
           const Settings& settings, Report& report) {
  dist::GradientSync sync = pipeline.gradient_sync(
      model.parameters(),
      {.shard_optimizer = settings.shard_optimizer, .skip_non_finite = settings.skip_non_finite});
  if (pipeline.stages() > 1) sync.share(pipeline.ends(), model.tied_parameters());

  optim::Optimizer optimizer = make_optimizer(model.parameters(), settings);
  optim::Schedule schedule(optimizer, optim::warmup(20));

  dist::CapturedStep step(world, [&](const data::Batch& batch) {
    optimizer.zero_grad();
    Tensor loss =
        pipeline.backward(sync, {.forward = std::cref(model), .loss = Gpt::loss}, batch[0], batch[1]);
    sync.clip_grad_norm(1.0);
    optimizer.step();
    return loss;
  });

  data::Loader loader(sequences.training, {.batch_size = std::min(settings.batch, sequences.training.size()),
                                           .drop_last = true,
                                           .seed = settings.seed,
                                           .shard = settings.shard(pipeline.replicas()),
                                           .device = world.device(),
                                           .memory_budget = settings.memory_budget()});

  Checkpoints checkpoints(world, settings);
  checkpoints.track(world,
                    {{"model", model}, {"optimizer", optimizer}, {"schedule", schedule}, {"data", loader}});
  checkpoints.resume([&] { return fingerprints_of(settings, sequences); });

  Progress progress(world, report, settings.steps, checkpoints.steps());
  RecentLosses losses(pipeline.replicas());

  while (checkpoints.steps() < settings.steps) {
    const data::Batch batch = loader.next();
    const Tensor loss = step(batch);
    schedule.step();

    losses.add(loss, batch.size());
    progress.advance(loss, pipeline.stage() == 0 ? batch.size() : 0);  // later stages see the same samples
    checkpoints.step();
  }

  progress.finish();
  checkpoints.finish();
  report_skipped_steps(world, sync, report);

  report.set("training_losses", losses.means());
  report.set("checksums", from_each_rank(world, dist::checksum(model.parameters())));
  report.set("parameter_bytes", from_each_rank(world, bytes_in(model.state_dict())));
  report.set("optimizer_bytes", from_each_rank(world, bytes_in(optimizer.state_dict())));
}

/// Draws byte after byte, as if from the start of a line. All ranks draw the same.
std::string sample(const dist::Pipeline& pipeline, const Gpt& model, const Settings& settings) {
  constexpr double temperature = 0.8;
  Generator generator(settings.seed);
  std::vector<int32_t> bytes = {'\n'};

  while (std::ssize(bytes) <= settings.sample) {
    const std::vector<int32_t> recent(bytes.end() - std::min(std::ssize(bytes), settings.model.context),
                                      bytes.end());
    const Tensor input = tensor(recent, pipeline.replicas().device()).unsqueeze(0);
    const Tensor logits = pipeline.forward({.forward = std::cref(model)}, input)[0][-1].to(Device::cpu());

    // The largest after adding Gumbel noise is a draw from the softmax.
    const Tensor noise = -log(-log(generator.uniform(logits.shape())));
    bytes.push_back(argmax(logits.to(DType::float32) / temperature + noise).item<int32_t>());
  }
  return printable(std::string(bytes.begin() + 1, bytes.end()));
}

void run(const dist::Group& world, const Settings& settings, Report& report) {
  dist::Pipeline pipeline(world, {.stages = static_cast<int>(settings.stages),
                                  .micro_batches = static_cast<int>(settings.micro_batches)});
  const ByteSequences sequences = read_byte_sequences(settings.text, settings.model.context);

  Gpt model = make_stage(pipeline, settings);
  train(world, pipeline, model, sequences, settings, report);

  const auto batch_loss = [&](const data::Batch& batch) {
    return Gpt::loss(pipeline.forward({.forward = std::cref(model)}, batch[0]), batch[1]);
  };
  const double loss = evaluate(pipeline.replicas(), sequences.held_out, batch_loss,
                               {.rows_per_rank = settings.batch, .memory_budget = settings.memory_budget()});
  if (settings.steps > 0) warn_if_worse(world, loss, std::log(256), "guessing");
  const std::string text = sample(pipeline, model, settings);

  report.set("stages", settings.stages);
  report.set("micro_batches", settings.micro_batches);
  report.set("loss", loss);
  report.set("sample", text);

  if (world.rank() == 0) std::printf("held-out loss: %.6g nats a byte\nsample:\n%s\n", loss, text.c_str());
}

}  // namespace

int main(int argc, char** argv) {
  Settings settings = language_model_settings(argc, argv);
  return run_job(settings, [&](const dist::Group& world, Report& report) { run(world, settings, report); });
}
