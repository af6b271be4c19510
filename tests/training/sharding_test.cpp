#include "two_teams.h"

namespace tandem::test {
namespace {

/// Layers of odd sizes in several buckets, so that slices end inside parameters and some are empty.
struct ShardableJob {
  ShardableJob(const dist::Group& group, const dist::GradientSyncOptions& options)
      : model(make_model()),
        sync(group, model.parameters(), options),
        adam(model.parameters(), {.lr = 0.01}) {}

  static nn::Sequential make_model() {
    manual_seed(1);
    nn::Sequential model(nn::Linear(7, 45), nn::Linear(45, 13), nn::Linear(13, 7));
    model.to(device());
    return model;
  }

  void backward(const Tensor& rows) { sync.backward(mse_loss(model(rows), rows), rows.size(0)); }

  void step(const Tensor& rows) {
    adam.zero_grad();
    backward(rows);
    adam.step();
  }

  nn::Sequential model;
  dist::GradientSync sync;
  optim::AdamW adam;
};

Tensor rows_of(const dist::Group& world) {
  return Generator(world.rank()).normal({2 + world.rank(), 7}).to(device());
}

/// The slices hold what `whole` has in their places, and those of all ranks add up to it.
void check_slices(const dist::Group& world, const StateDict& sliced, const StateDict& whole,
                  double tolerance) {
  CHECK(sliced.metadata == whole.metadata);
  CHECK(sliced.slices.size() == 12);

  for (const auto& [name, expected] : whole.tensors) {
    const Tensor& mine = sliced.at(name);
    if (!sliced.slices.contains(name)) {
      CHECK_EQUAL(mine, expected);
      continue;
    }

    const auto& [shape, offset] = sliced.slices.at(name);
    CHECK(shape == expected.shape());
    CHECK_CLOSE(mine, expected.reshape({-1}).slice(0, offset, offset + mine.numel()), tolerance);
    CHECK(sum(world.all_gather(tensor<int64_t>({mine.numel()}))).item() == expected.numel());
  }
}

TEST_CASE("a sharded optimizer follows a whole one, and loads its state before or after its first step") {
  on_ranks(3, [](const dist::Group& world) {
    const Tensor rows = rows_of(world);

    for (const DType dtype : {DType::float32, DType::bfloat16}) {
      ShardableJob whole(world, {.bucket_bytes = 2000, .reduce_dtype = dtype});
      ShardableJob sharded(world, {.bucket_bytes = 2000, .reduce_dtype = dtype, .shard_optimizer = true});

      for (int round = 0; round < 2; ++round) {
        whole.step(rows);
        sharded.model.load_state_dict(whole.model.state_dict());
        sharded.adam.load_state_dict(whole.adam.state_dict());

        // The second backward adds to the first.
        for (ShardableJob* job : {&whole, &sharded}) {
          job->step(rows);
          job->backward(rows);
          job->adam.step();
        }

        // NCCL may round a reduce-scatter's sums in another order than an all-reduce's.
        const double tolerance = dtype == DType::float32 ? 1e-5 : 1e-2;
        check_close(sharded.model.parameters(), whole.model.parameters(), tolerance);
        check_slices(world, sharded.adam.state_dict(), whole.adam.state_dict(), tolerance);
        sharded.sync.check_replicas();
      }
    }
  });
}

TEST_CASE("sharding works with teams, tables, micro-batches and clipping") {
  on_ranks(4, [](const dist::Group& world) {
    const dist::GradientSyncOptions sharded = {.shard_optimizer = true};

    check_against_one_process(world, 1, {.steps = 6, .with_adam = true, .max_norm = 0.1, .sync = sharded});
    check_against_one_process(world, 0, {.steps = 6, .max_norm = 0.05, .micro_batches = 2, .sync = sharded});
  });
}

TEST_CASE("sharding over N ranks cuts the memory of Adam's state to 1/N") {
  on_ranks(4, [](const dist::Group& world) {
    const auto bytes_of_state = [&](bool is_sharded) {
      nn::Sequential model(nn::Linear(100, 300), nn::Linear(300, 100), nn::Linear(100, 200));
      model.to(device());

      dist::GradientSync sync(world, model.parameters(), {.shard_optimizer = is_sharded});
      optim::Adam adam(model.parameters());
      sync.backward({}, 0);
      adam.step();

      int64_t bytes = 0;
      for (const auto& [name, tensor] : adam.state_dict().tensors) {
        bytes += tensor.nbytes();
      }
      return static_cast<double>(bytes);
    };

    CHECK(bytes_of_state(true) / bytes_of_state(false) == doctest::Approx(0.25).scale(0).epsilon(0.01));
  });
}

TEST_CASE("what would take a slice for the whole is refused") {
  on_ranks(2, [](const dist::Group& world) {
    CHECK_ERROR(ShardableJob(world, {.shard_optimizer = world.rank() == 0}),
                "shard_optimizer is set on rank 0");

    ShardableJob job(world, {.shard_optimizer = true});
    job.step(rows_of(world));

    CHECK_ERROR(job.model.parameters()[0].tensor.grad(), "only a slice of the gradient");
    CHECK_ERROR(optim::clip_grad_norm(job.model.parameters(), 1), "call clip_grad_norm on its GradientSync");
    CHECK_ERROR(job.adam.load_state_dict(job.adam.state_dict()), "only one rank's slice");

    job.sync = dist::GradientSync(world, {});
    CHECK_FALSE(job.model.parameters()[0].tensor.grad().defined());

    job.sync = dist::GradientSync(world, job.model.parameters());
    CHECK_ERROR(job.step(rows_of(world)), "sharded by an earlier GradientSync");
  });
}

}  // namespace
}  // namespace tandem::test
