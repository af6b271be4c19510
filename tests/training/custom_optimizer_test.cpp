#include <cmath>

#include "optim/rules.h"
#include "two_teams.h"

namespace tandem::test {
namespace {

/// Layers of odd sizes, so that slices end inside rows and some are empty. The last layer is never used.
/// Each granularity has an optimizer, and they share a bucket.
struct MixedJob {
  struct Model : nn::Module {
    nn::Linear& first = add("first", nn::Linear(7, 21));
    nn::Linear& second = add("second", nn::Linear(21, 9, {.bias = false}));
    nn::Linear& third = add("third", nn::Linear(9, 7));
    nn::Linear& idle = add("idle", nn::Linear(2, 2));
  };

  MixedJob(const dist::Group& world, const dist::GradientSyncOptions& options)
      : model(make_model()),
        sync(world, model.parameters(), options),
        adam(model.first.parameters("first"), {.lr = 0.01, .eps = 1e-3}),
        by_rows(model.second.parameters("second")),
        normalized(model.third.parameters("third"), {.lr = 0.1}),
        rows(Generator(world.rank()).normal({2 + world.rank(), 7}).to(device())),
        captured(world, [this](const Tensor& scale) { step(scale); }) {
    adam.add_group(model.idle.parameters("idle"), {.weight_decay = 1});
  }

  static Model make_model() {
    manual_seed(1);
    Model model;
    model.to(device());
    return model;
  }

  Tensor loss() const { return mse_loss(model.third(model.second(model.first(rows))), rows); }

  void step(const Tensor& scale) {
    model.zero_grad();
    sync.backward(scale * loss(), rows.size(0));
    sync.clip_grad_norm(0.5);

    adam.step();
    by_rows.step();
    normalized.step();
  }

  void train(std::initializer_list<double> scales) {
    for (const double scale : scales) {
      captured(full({}, scale, here()));
    }
  }

  /// Of the weights, the state and the step counts.
  int64_t checksum() const {
    NamedTensors all = model.parameters();
    for (const StateDict& state : {adam.state_dict(), by_rows.state_dict(), normalized.state_dict()}) {
      for (const auto& [name, tensor] : state.tensors) {
        all.push_back({name, tensor});
      }
    }
    return dist::checksum(all);
  }

  void track_in(dist::Checkpoint& checkpoint, const dist::Group& world) {
    checkpoint.track(world, {{"model", model}, {"adam", adam}, {"rows", by_rows}, {"whole", normalized}});
  }

  Model model;
  dist::GradientSync sync;
  optim::Custom<MyAdam> adam;
  optim::Custom<RowScaled> by_rows;
  optim::Custom<Normalized> normalized;
  Tensor rows;
  dist::CapturedStep<std::function<void(const Tensor&)>> captured;
};

TEST_CASE("users' optimizers of any granularity do under shard_optimizer what they do without") {
  on_ranks(3, [](const dist::Group& world) {
    MixedJob whole(world, {}), sharded(world, {.shard_optimizer = true});
    whole.train({1, 1, 1});
    sharded.train({1, 1, 1});

    check_close(sharded.model.parameters(), whole.model.parameters(), 1e-5);
    sharded.sync.check_replicas();

    const Tensor slice = sharded.adam.state_dict().at("first.weight.exp_avg");
    CHECK(sum(world.all_gather(tensor<int64_t>({slice.numel()}))).item() == 7 * 21);
    CHECK_CLOSE(sharded.normalized.state_dict().at("third.weight.norms"),
                whole.normalized.state_dict().at("third.weight.norms"), 1e-5);
  });
}

struct HalveMatrices {
  static constexpr const char* name = "HalveMatrices";
  static constexpr auto granularity = optim::Granularity::element;

  optim::LearningRate lr = 0.5;

  void declare(optim::Declaration&) {}
  void update(optim::Update& update) const {
    update.parameter *= update.parameter.dim() > 1 ? lr * 1 : lr * 2;
  }
};

TEST_CASE("a shard keeps the dimensions by which a rule tells a weight from a bias") {
  on_ranks(2, [](const dist::Group& world) {
    const Tensor weight = ones({3, 50}, here()).requires_grad_();
    const Tensor bias = ones({3}, here()).requires_grad_();
    const NamedTensors parameters = {{"weight", weight}, {"bias", bias}};

    dist::GradientSync sync(world, parameters, {.shard_optimizer = true});
    optim::Custom<HalveMatrices> optimizer(parameters);
    sync.backward(sum(weight) + sum(bias), 1);
    optimizer.step();

    CHECK_EQUAL(weight, full({3, 50}, 0.5));
    CHECK_EQUAL(bias, ones({3}));
  });
}

TEST_CASE("users' optimizers skip a step that is not finite, and a parameter that no rank used") {
  on_ranks(2, [](const dist::Group& world) {
    for (const bool is_sharded : {false, true}) {
      MixedJob healthy(world, {.shard_optimizer = is_sharded});
      healthy.train({1, 1});

      MixedJob job(world, {.shard_optimizer = is_sharded, .skip_non_finite = true});
      const double bad = world.rank() == 1 ? NAN : 1;
      job.train({bad, 1, bad, 1});

      CHECK(job.checksum() == healthy.checksum());
      CHECK(job.adam.state_dict().at("first.weight.step").item() == 2);
      CHECK(job.adam.state_dict().at("idle.weight.step").item() == 0);
      CHECK_EQUAL(job.model.idle.weight, MixedJob::make_model().idle.weight);
    }
  });
}

TEST_CASE("users' sharded optimizers resume from a checkpoint bit for bit") {
  on_ranks(2, [](const dist::Group& world) {
    const std::string folder = std::string(std::getenv("TMPDIR")) + "/run";
    MixedJob unbroken(world, {.shard_optimizer = true}), resumed(world, {.shard_optimizer = true});
    unbroken.train({1, 1});
    {
      dist::Checkpoint checkpoint(folder, world);
      unbroken.track_in(checkpoint, world);
      checkpoint.save();
    }

    dist::Checkpoint checkpoint(folder, world);
    resumed.track_in(checkpoint, world);
    CHECK(checkpoint.resume());

    unbroken.train({1, 1});
    resumed.train({1, 1});
    CHECK(resumed.checksum() == unbroken.checksum());
  });
}

TEST_CASE("a user's optimizer refuses a gradient that was not reduced") {
  MixedJob job(dist::Group(device()), {});
  job.loss().backward();

  CHECK_ERROR(job.adam.step(), "MyAdam: the gradient of 'first.weight' has not been reduced");
}

}  // namespace
}  // namespace tandem::test
