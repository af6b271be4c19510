#include <cmath>

#include "two_teams.h"

namespace tandem::test {
namespace {

/// Each team has a layer of its own, and all share a row-sparse table.
struct Job {
  struct Model : nn::Module {
    nn::Embedding& table = add("table", nn::Embedding(6, 2, {.sparse = true}));
    nn::Linear& layer = add("layer", nn::Linear(2, 1));
  };

  Job(const dist::Group& world, const dist::Group& team, const dist::GradientSyncOptions& options)
      : model(model_on(world.device())),
        sync(team, model.parameters(), options),
        adam(model.parameters(), {.lr = 0.1, .weight_decay = 0.1, .lazy = true}),
        ids(tensor<int64_t>({world.rank(), 5}, world.device())),
        captured(world, [this](const Tensor& inputs) { step(inputs); }) {
    sync.share(world, model.table.parameters("table"));
  }

  static Model model_on(Device device) {
    manual_seed(1);
    Model model;
    model.to(device);
    return model;
  }

  /// An offset that is not finite spoils the loss alone, and a scale of 0 the gradient alone.
  void step(const Tensor& inputs) {
    const Tensor offset = inputs[0], scale = inputs[1], count = inputs[2];
    const auto loss = [&] { return sqrt(scale * mean(exp(model.layer(model.table(ids))))); };

    adam.zero_grad();
    sync.accumulate(loss() + offset, count);
    sync.backward(loss(), count);
    sync.clip_grad_norm(0.1);
    adam.step();
  }

  void operator()(float offset = 0, float scale = 1, float count = 2) {
    captured(tensor({offset, scale, count}, ids.device()));
  }

  int64_t checksum() const {
    NamedTensors all = model.parameters();
    for (const auto& [name, tensor] : adam.state_dict().tensors) {
      all.push_back({name, tensor});
    }
    return dist::checksum(all);
  }

  Model model;
  dist::GradientSync sync;
  optim::Adam adam;
  Tensor ids;
  dist::CapturedStep<std::function<void(const Tensor&)>> captured;
};

void check_skipping(const dist::Group& world, dist::GradientSyncOptions options = {}) {
  const dist::Group team = world.split(world.rank() == 0 ? "one" : "other");
  const bool is_last = world.rank() == world.size() - 1;

  Job healthy(world, team, options);
  healthy();
  healthy();
  healthy(0, 1, is_last ? 0 : 2);

  options.skip_non_finite = true;
  Job job(world, team, options);
  job();
  job(is_last ? NAN : 0);
  job(is_last ? INFINITY : 0);
  job();
  job(0, world.rank() == 0 ? 0 : 1);
  job(is_last ? NAN : 0, 1, is_last ? 0 : 2);

  CHECK(job.checksum() == healthy.checksum());
  CHECK(job.sync.skipped_steps().count == 3);
  CHECK(job.sync.skipped_steps().causes ==
        "the loss of rank " + std::to_string(world.size() - 1) +
            " was not finite in 2 steps; a gradient was not finite in 1 step");
  CHECK(healthy.sync.skipped_steps().count == 0);
}

TEST_CASE("a step whose loss or gradient is not finite is reported, and skipped by all teams") {
  check_skipping(dist::Group(device()));
  on_ranks(3, [](const dist::Group& world) {
    check_skipping(world);
    check_skipping(world, {.shard_optimizer = true});
  });
}

TEST_CASE("a plain step on one rank is skipped too") {
  const Tensor weight = ones({3}, here()).requires_grad_();
  dist::GradientSync sync(dist::Group(device()), {{"weight", weight}}, {.skip_non_finite = true});
  optim::SGD sgd({{"weight", weight}}, {.lr = 0.25, .weight_decay = 1});

  for (const double slope : {1.0, double{INFINITY}, 1.5}) {
    sgd.zero_grad();
    sync.backward(sum(weight * slope), 1);
    sgd.step();
  }
  sync.backward({}, 0);

  CHECK_EQUAL(weight, zeros({3}));
  CHECK(sync.skipped_steps().count == 1);
}

TEST_CASE("gradients that are large but finite are clipped over all ranks, and not skipped") {
  on_ranks(2, [](const dist::Group& world) {
    const Tensor weight = parameter({50});
    dist::GradientSync sync(world.split(std::to_string(world.rank())), {{"weight", weight}},
                            {.skip_non_finite = true});
    sync.share(world, {});

    sync.backward(sum(weight * 1e25), 1);
    CHECK_CLOSE(sync.clip_grad_norm(1), full({}, 1e26), 1e-6);
    CHECK_CLOSE(weight.grad(), full({50}, 0.1), 1e-6);
    CHECK(sync.skipped_steps().count == 0);
  });
}

}  // namespace
}  // namespace tandem::test
