// What a user's job would do, on all GPUs at once.

#include <tandem/core/factories.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/gpus.h>
#include <tandem/core/internal/wait_meter.h>
#include <tandem/core/random.h>
#include <tandem/data/loader.h>
#include <tandem/distributed/captured_step.h>
#include <tandem/distributed/comm/group_impl.h>
#include <tandem/distributed/gradient_sync.h>
#include <tandem/distributed/init.h>
#include <tandem/distributed/monitor.h>
#include <tandem/nn/layers.h>
#include <tandem/nn/losses.h>
#include <tandem/optim/algorithms.h>

#include "probes.h"

namespace tandem::tools {
namespace {

using namespace detail;

struct Sizes {
  int64_t reduced_bytes;
  int64_t width;
  int64_t rows_each;
  int steps;
};

/// A second or a few of work.
Sizes sizes_for(Device device) {
  if (device.is_cpu()) return {.reduced_bytes = 1 << 20, .width = 128, .rows_each = 320, .steps = 10};
  if (is_simulated(device_name(device)))
    return {.reduced_bytes = 4096, .width = 16, .rows_each = 8, .steps = 3};
  return {.reduced_bytes = 64 << 20, .width = 1024, .rows_each = 8192, .steps = 300};
}

/// Checks the sum, then returns the seconds that one takes.
double time_all_reduce(const dist::Group& world, int64_t bytes) {
  constexpr int repeats = 10;

  const Tensor values = full({bytes / 4}, world.rank() + 1, {.device = world.device()});
  world.all_reduce(values);

  const auto wrong = sum(values != world.size() * (world.size() + 1) / 2.0).item<int64_t>();
  if (wrong > 0) fail("an all-reduce got ", wrong, " of ", values.numel(), " sums wrong");

  world.barrier();
  const double start = steady_seconds();

  // As GradientSync calls it: the ranks do not compare notes on the host first.
  for (int i = 0; i < repeats; ++i) {
    world.impl().all_reduce(values);
  }
  synchronize(world.device());
  return (steady_seconds() - start) / repeats;
}

void report_all_reduce(const dist::Group& world, int64_t bytes) {
  const double latency = time_all_reduce(world, 4);
  const double seconds = time_all_reduce(world, bytes);
  if (world.rank() != 0) return;

  print_result("transport", world.impl().can_capture() ? "NCCL" : "Gloo");
  if (!world.impl().can_capture() && world.impl().shares_memory()) print_result("shared_memory", "yes");
  print_result("bytes", text(bytes));
  if (is_simulated(device_name(world.device()))) return;

  print_result("latency", text(latency));
  print_result("bandwidth", text(2.0 * (world.size() - 1) / world.size() * bytes / seconds));
}

dist::Summary train(const dist::Group& world, const Sizes& sizes) {
  constexpr int64_t features = 16;
  constexpr nn::LinearOptions relu = {.activation = Activation::relu};

  nn::Sequential model(nn::Linear(features, sizes.width, relu), nn::Linear(sizes.width, sizes.width, relu),
                       nn::Linear(sizes.width, sizes.width, relu), nn::Linear(sizes.width, features));
  model.to(world.device());

  dist::GradientSync sync(world, model.parameters());
  optim::Adam adam(model.parameters());

  dist::CapturedStep step(world, [&](const data::Batch& batch) {
    adam.zero_grad();
    Tensor loss = mse_loss(model(batch[0]), batch[0]);
    sync.backward(loss, batch.size());
    adam.step();
    return loss;
  });

  const int64_t rows = sizes.rows_each * world.size();
  data::Loader loader(
      data::from_tensors({Generator(1).uniform({rows, features})}),
      {.batch_size = rows, .shuffle = false, .shard = world.shard(), .device = world.device()});

  Tensor loss;
  const auto run = [&](int steps) {
    dist::Monitor monitor(world);
    for (int i = 0; i < steps; ++i) {
      const data::Batch batch = loader.next();
      loss = step(batch);
      monitor.step(batch.size());
    }
    return monitor.summary();
  };
  const auto mean_loss = [&] { return mean(world.all_gather(loss.detach())).item(); };

  // The first step sets things up and the second is captured, so neither shows a GPU's speed.
  run(2);
  const double first_loss = mean_loss();

  dist::Summary summary = run(sizes.steps);
  const double last_loss = mean_loss();

  sync.check_replicas();
  if (!(last_loss < first_loss)) fail("the loss went from ", first_loss, " to ", last_loss, ", and not down");
  return summary;
}

}  // namespace

void try_ranks(int ranks, bool on_gpus) {
  const dist::Group world =
      dist::init({.ranks = ranks, .device = on_gpus ? dist::DeviceKind::cuda : dist::DeviceKind::cpu});
  const Sizes sizes = sizes_for(world.device());

  if (world.size() > 1) report_all_reduce(world, sizes.reduced_bytes);

  const dist::Summary summary = train(world, sizes);
  if (world.rank() != 0) return;

  print_result("summary_text", to_string(summary));
  print_result("summary_json", json_text(summary));

  for (int rank = 0; rank < world.size() && !summary.simulated; ++rank) {
    print_result(text("compute_", rank), text(summary.ranks[rank].compute_seconds));
  }
}

}  // namespace tandem::tools
