// Trains a GPT, from a small one over bytes to GPT-2, replicated, sharded or cut into pipeline stages. Every
// layout computes what one rank would.

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <optional>

#include <tandem/tandem.h>

#include "fingerprints.h"
#include "language/first_weights.h"
#include "language/sample.h"
#include "language/throughput.h"
#include "models/gpt.h"
#include "plumbing/checkpoints.h"
#include "plumbing/metrics.h"
#include "plumbing/program.h"
#include "plumbing/progress.h"
#include "settings.h"
#include "text/bytes.h"
#include "text/tokens.h"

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
    bytes += dist::bytes_held(tensor);
  }
  return bytes;
}

std::vector<int64_t> from_each_rank(const dist::Group& world, int64_t value) {
  return world.all_gather(tensor<int64_t>({value})).to_vector<int64_t>();
}

Sequences read_sequences(const Settings& settings) {
  const GptOptions& model = settings.model;
  if (settings.reads_bytes()) return read_byte_sequences(settings.text, model.context);
  return read_token_sequences(settings.tokens, {model.context, model.vocabulary}, settings.held_out);
}

Gpt make_stage(const dist::Pipeline& pipeline, const Settings& settings) {
  std::optional<dist::ShardedInit> sharded;
  if (settings.shard_parameters) sharded.emplace(pipeline.replicas());

  Gpt model(settings.model, pipeline.stage(), pipeline.stages());

  try {
    model.to(pipeline.replicas().device());
  } catch (const OutOfMemory& error) {
    throw OutOfMemory(std::string(error.what()) + "; this rank's weights alone take " +
                      std::to_string(bytes_in(model.state_dict())) +
                      " bytes, so use more --stages, or --shard-parameters");
  }

  if (!settings.init.empty()) load_first_weights(model, settings.init);
  return model;
}

void train(const dist::Group& world, dist::Pipeline& pipeline, Gpt& model, const Sequences& sequences,
           const Settings& settings, Report& report) {
  dist::GradientSync sync =
      pipeline.gradient_sync(model.parameters(), {.shard_optimizer = settings.shard_optimizer,
                                                  .skip_non_finite = settings.skip_non_finite,
                                                  .shard_parameters = settings.shard_parameters});
  if (pipeline.stages() > 1) sync.share(pipeline.ends(), model.tied_parameters());

  optim::Optimizer optimizer = make_optimizer(model.parameters(), settings);
  optim::Schedule schedule(optimizer, optim::warmup(20));

  const dist::Stage stage = model.stage();
  dist::CapturedStep step(world, [&](const data::Batch& batch) {
    optimizer.zero_grad();
    Tensor loss = pipeline.backward(sync, stage, batch[0], batch[1]);
    sync.clip_grad_norm(1.0);
    optimizer.step();
    return loss;
  });

  const int64_t batch_size = std::min(settings.batch, sequences.training.size());
  data::Loader loader(sequences.training, {.batch_size = batch_size,
                                           .drop_last = true,
                                           .seed = settings.seed,
                                           .shard = settings.shard(pipeline.replicas()),
                                           .device = world.device(),
                                           .memory_budget = settings.memory_budget()});

  Checkpoints checkpoints(world, settings);
  checkpoints.track(world,
                    {{"model", model}, {"optimizer", optimizer}, {"schedule", schedule}, {"data", loader}});
  checkpoints.resume([&] { return fingerprints_of(settings, sequences); });

  const Throughput throughput = Throughput::of(world, card_of(world), settings.model, batch_size);
  const int64_t first_step = checkpoints.steps();

  Progress progress(world, report, settings.steps, first_step);
  progress.show_with_rate(std::bind_front(&Throughput::text, throughput));
  RecentLosses losses(pipeline.replicas());

  while (checkpoints.steps() < settings.steps) {
    const data::Batch batch = loader.next();
    const Tensor loss = step(batch);
    schedule.step();

    losses.add(loss, batch.size());
    progress.advance(loss, pipeline.stage() == 0 ? batch.size() : 0);  // later stages see the same samples
    checkpoints.step();
  }

  const double seconds = progress.finish();
  throughput.add_to(report, (checkpoints.steps() - first_step) / seconds);
  checkpoints.finish();
  report_skipped_steps(world, sync, report);

  report.set("training_losses", losses.means());
  report.set("checksums", from_each_rank(world, dist::checksum(model.parameters())));
  report.set("parameter_bytes", from_each_rank(world, bytes_in(model.state_dict())));
  report.set("optimizer_bytes", from_each_rank(world, bytes_in(optimizer.state_dict())));
}

double held_out_loss(const dist::Group& world, const dist::Pipeline& pipeline, const Gpt& model,
                     const data::Dataset& held_out, const Settings& settings) {
  // Only the last stage has the output layer, and the world's last rank is in it.
  const auto batch_loss = [&](const data::Batch& batch) {
    const Tensor states = pipeline.forward(model.stage(), batch[0]);
    return pipeline.stage() == pipeline.stages() - 1 ? model.head_loss(states, batch[1]) : zeros({});
  };

  const Tensor loss =
      full({}, evaluate(pipeline.replicas(), held_out, batch_loss,
                        {.rows_per_rank = settings.batch, .memory_budget = settings.memory_budget()}));
  world.broadcast(loss, world.size() - 1);
  return loss.item();
}

void run(const dist::Group& world, const Settings& settings, Report& report) {
  dist::Pipeline pipeline(world, {.stages = static_cast<int>(settings.stages),
                                  .micro_batches = static_cast<int>(settings.micro_batches)});
  const Sequences sequences = read_sequences(settings);

  Gpt model = make_stage(pipeline, settings);
  train(world, pipeline, model, sequences, settings, report);

  const double loss = held_out_loss(world, pipeline, model, sequences.held_out, settings);
  if (settings.steps > 0) warn_if_worse(world, loss, std::log(settings.model.vocabulary), "guessing");
  const std::string text = sample(pipeline, model, settings);

  report.set("stages", settings.stages);
  report.set("micro_batches", settings.micro_batches);
  report.set("loss", loss);
  report.set("sample", text);

  if (world.rank() != 0) return;
  std::printf("held-out loss: %.6g nats a %s\n", loss, settings.reads_bytes() ? "byte" : "token");
  if (!text.empty()) std::printf("sample:\n%s\n", text.c_str());
}

}  // namespace

int main(int argc, char** argv) {
  Settings settings = language_model_settings(argc, argv);
  return run_job(settings, [&](const dist::Group& world, Report& report) { run(world, settings, report); });
}
