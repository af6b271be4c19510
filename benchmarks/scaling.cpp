// One point of benchmarks/scaling, on this many ranks: a data-parallel step with its two ingredients alone,
// and the main job's step.

#include <tandem/distributed/comm/group_impl.h>

#include "main_job.h"

namespace tandem::bench {
namespace {

constexpr int layers = 6;

nn::Sequential make_model(int64_t width, Device device) {
  nn::Sequential model;
  for (int layer = 1; layer <= layers; ++layer) {
    model.append(
        nn::Linear(width, width, {.activation = layer < layers ? Activation::relu : Activation::none}));
  }
  model.to(device);
  return model;
}

/// An autoencoder that `group` trains on one batch, with each layer's gradients in a bucket of their own.
class Job {
 public:
  Job(const dist::Group& group, const Tensor& rows)
      : model_(make_model(rows.size(1), group.device())),
        sync_(group, model_.parameters(), {.bucket_bytes = rows.size(1) * rows.size(1) * 4}),
        adam_(model_.parameters(), {.lr = 0.1 / rows.size(1)}),
        step_(group, [this, rows] { return train_on(rows); }) {}

  Tensor step() { return step_(); }

  void check(const dist::Group& group) {
    const auto next_loss = [&] { return mean(group.all_gather(step().detach())).item(); };

    const double first = next_loss();
    next_loss();
    check_loss_fell(first, next_loss());
    sync_.check_replicas();
  }

 private:
  Tensor train_on(const Tensor& rows) {
    adam_.zero_grad();
    Tensor loss = mse_loss(model_(rows), rows);
    sync_.backward(loss, rows.size(0));
    adam_.step();
    return loss;
  }

  nn::Sequential model_;
  dist::GradientSync sync_;
  optim::Adam adam_;
  dist::CapturedStep<std::function<Tensor()>> step_;
};

void scaling_case(Suite& suite, int64_t width, int64_t own_rows) {
  const dist::Group& world = suite.world();
  const Tensor rows = Generator(world.rank(), suite.device()).uniform({own_rows, width});

  Job together(world, rows);
  together.check(world);
  if (world.size() == 1) return suite.measure({{.name = "step", .work = [&] { together.step(); }}});

  Job alone(dist::Group(suite.device()), rows);

  const Tensor buckets = zeros({layers, width * (width + 1)}, {.device = suite.device()});
  const auto reduce_buckets = [&] {
    for (int layer = 0; layer < layers; ++layer) {
      world.impl().all_reduce(buckets[layer]);
    }
  };

  suite.measure({{.name = "step", .work = [&] { together.step(); }},
                 {.name = "computing alone", .work = [&] { alone.step(); }},
                 {.name = "communication alone", .work = reduce_buckets}});
}

void main_job_case(Suite& suite, const examples::TextTask& task, int batches) {
  examples::SharedEmbeddingSettings settings = main_job_settings(suite);
  settings.batch *= batches;
  settings.classifier_batch *= batches;

  const std::unique_ptr<Trainer> trainer = checked_trainer(suite, task, settings);
  suite.measure({{.name = "step", .work = [&] { trainer->step(trainer->load()); }}});
}

}  // namespace

void run_benchmarks(Suite& suite) {
  const dist::Group& world = suite.world();
  const bool on_gpu = suite.device().is_cuda();

  // Weak: each rank takes a whole batch. Strong: they divide one.
  const examples::TextTask task = examples::load_text_task();
  suite.run("main job, weak scaling", [&] { main_job_case(suite, task, world.size()); });
  suite.run("main job, strong scaling", [&] { main_job_case(suite, task, 1); });

  const int64_t width = suite.size(on_gpu ? 2048 : 512, 16);
  const int64_t batch = suite.size(on_gpu ? 8192 : 256, 16);
  if (on_gpu) set_precision(Precision::bfloat16);

  suite.run("weak scaling", [&] { scaling_case(suite, width, batch); });
  suite.run("strong scaling", [&] { scaling_case(suite, width, (batch + world.rank()) / world.size()); });
}

}  // namespace tandem::bench
