#include "two_teams.h"

namespace tandem::test {
namespace {

/// A loss whose gradient is `slope` in every element of `weight`.
Tensor ramp(const Tensor& weight, double slope) {
  return sum(weight * slope);
}

Tensor pair_of(double value) {
  return full({2}, value);
}

Tensor count_of(int64_t count) {
  return full({}, count, here(DType::int64));
}

TEST_CASE("every rank starts from the first rank's weights, frozen ones too") {
  on_ranks(3, [](const dist::Group& world) {
    const Tensor trained = full({2}, 5 + world.rank(), here()).requires_grad_();
    const Tensor frozen = full({2}, 7 + world.rank(), here());
    const dist::GradientSync sync(world, {{"trained", trained}, {"frozen", frozen}});

    CHECK_EQUAL(trained.detach(), pair_of(5));
    CHECK_EQUAL(frozen, pair_of(7));
  });
}

TEST_CASE("ranks are weighted by count, not averaged") {
  on_ranks(2, [](const dist::Group& world) {
    const Tensor weight = parameter();
    dist::GradientSync sync(world, {{"weight", weight}});

    const bool is_first = world.rank() == 0;
    sync.backward(ramp(weight, is_first ? 4 : 8), is_first ? 3 : 1);
    CHECK_EQUAL(weight.grad(), pair_of(5));
  });
}

TEST_CASE("a rank that ran out of batches takes part with no loss") {
  on_ranks(2, [](const dist::Group& world) {
    const Tensor weight = parameter();
    dist::GradientSync sync(world, {{"weight", weight}});

    if (world.rank() == 0) {
      sync.backward({}, 0);
    } else {
      sync.backward(ramp(weight, 3), 2);
    }
    CHECK_EQUAL(weight.grad(), pair_of(3));
  });
}

TEST_CASE("a count of zero contributes zero, even if its loss is 0/0") {
  const auto body = [](const dist::Group& world) {
    const Tensor weight = parameter();
    dist::GradientSync sync(world, {{"weight", weight}});
    const auto mean_over = [&](const Tensor& count) {
      const Tensor samples = count.to(DType::float32);
      return ramp(weight, 3) * samples / samples;
    };

    const Tensor none = count_of(0);
    const Tensor some = count_of(world.rank() == 0 ? 4 : 0);
    sync.accumulate(mean_over(some), some);
    sync.accumulate(mean_over(none), 0);
    sync.backward(mean_over(none), none);
    CHECK_EQUAL(weight.grad(), pair_of(3));
  };

  body(dist::Group(device()));
  on_ranks(2, body);
}

TEST_CASE("a step with no samples anywhere changes nothing") {
  const auto body = [](const dist::Group& world) {
    for (const bool count_on_device : {false, true}) {
      Trainer trainer(world, world.size() / 2, {.with_adam = true, .count_on_device = count_on_device});
      trainer.step(part_of(samples(1, 8), trainer.team.shard(), device()));

      const auto fingerprint = [&] {
        NamedTensors all = trainer.models.parameters();
        for (const auto& [name, tensor] : trainer.models.optimizer->state_dict().tensors) {
          all.push_back({name, tensor});
        }
        return dist::checksum(all);
      };

      const int64_t before = fingerprint();
      trainer.step(part_of(samples(2, 0), trainer.team.shard(), device()));
      CHECK(fingerprint() == before);
    }
  };

  body(dist::Group(device()));
  on_ranks(3, body);
}

TEST_CASE("a rank whose samples reach no parameter still counts") {
  on_ranks(2, [](const dist::Group& world) {
    const Tensor weight = parameter();
    dist::GradientSync sync(world, {{"weight", weight}});

    sync.backward(world.rank() == 0 ? ramp(weight, 8) : ones({}, here()), 1);
    CHECK_EQUAL(weight.grad(), pair_of(4));
  });
}

TEST_CASE("a branch that some ranks skip contributes zero there, and needs no flag") {
  on_ranks(2, [](const dist::Group& world) {
    const Tensor always = parameter();
    const Tensor sometimes = parameter();
    dist::GradientSync sync(world, {{"always", always}, {"sometimes", sometimes}}, {.bucket_bytes = 1});

    for (int step = 0; step < 4; ++step) {
      always.zero_grad();
      sometimes.zero_grad();

      const bool takes_branch = step % 2 == world.rank();
      sync.backward(takes_branch ? ramp(always, 2) + ramp(sometimes, 6) : ramp(always, 4), 1);

      CHECK_EQUAL(always.grad(), pair_of(3));
      CHECK_EQUAL(sometimes.grad(), pair_of(3));
    }
  });
}

TEST_CASE("a layer that no rank uses is not updated, and the used ones stay identical") {
  on_ranks(2, [](const dist::Group& world) {
    const NamedTensors parameters = {{"used", parameter()}, {"unused", parameter()}};
    dist::GradientSync sync(world, parameters, {.bucket_bytes = 1});
    optim::SGD sgd(parameters, {.lr = 0.5, .weight_decay = 1});

    sync.backward(ramp(parameters[0].tensor, 2 * world.rank()), 1);
    sgd.step();

    CHECK_EQUAL(parameters[0].tensor.detach(), pair_of(0));
    CHECK_EQUAL(parameters[1].tensor.detach(), pair_of(1));
    CHECK_NOTHROW(sync.check_replicas());
  });
}

TEST_CASE("ranks may accumulate different numbers of micro-batches") {
  on_ranks(2, [](const dist::Group& world) {
    const Tensor early = parameter();
    const Tensor late = parameter();
    dist::GradientSync sync(world, {{"late", late}, {"early", early}}, {.bucket_bytes = 1});

    if (world.rank() == 0) {
      sync.accumulate(ramp(early, 8), 1);
      sync.accumulate(ramp(early, 4), 4);
    }
    sync.backward(ramp(late, 8), 1 + world.rank());

    CHECK_EQUAL(early.grad(), pair_of(3));
    CHECK_EQUAL(late.grad(), pair_of(3));
  });
}

TEST_CASE("zero_grad discards micro-batches along with their counts") {
  const Tensor weight = parameter();
  dist::GradientSync sync(dist::Group(device()), {{"weight", weight}});

  sync.accumulate(ramp(weight, 100), 7);
  weight.zero_grad();
  sync.backward(ramp(weight, 2), 1);

  CHECK_EQUAL(weight.grad(), pair_of(2));
}

TEST_CASE("without zero_grad a step adds to the last, as in one process") {
  on_ranks(2, [](const dist::Group& world) {
    const NamedTensors parameters = {{"twice", parameter()}, {"once", parameter()}};
    const Tensor& twice = parameters[0].tensor;
    const Tensor& once = parameters[1].tensor;
    dist::GradientSync sync(world, parameters);

    sync.backward(ramp(twice, 2 * world.rank()) + ramp(once, 3), 4);
    sync.backward(ramp(twice, 5), 1);
    optim::SGD(parameters, {.lr = 1}).step();

    CHECK_EQUAL(twice.detach(), pair_of(1 - 6));
    CHECK_EQUAL(once.detach(), pair_of(1 - 3));
  });
}

TEST_CASE("gradients lie in one buffer, 256 bytes apart") {
  on_ranks(2, [](const dist::Group& world) {
    const Tensor first = parameter({3});
    const Tensor second = parameter({5, 13});
    dist::GradientSync sync(world, {{"first", first}, {"second", second}});

    sync.backward(ramp(first, 1) + ramp(second, 1), 1);
    CHECK(first.grad().data<float>() - second.grad().data<float>() == 128);
  });
}

TEST_CASE("a bucket is summed while backward goes on") {
  on_ranks(2, [](const dist::Group& world) {
    const Tensor first = parameter();
    const Tensor last = parameter();
    dist::GradientSync sync(world, {{"first", first}, {"last", last}}, {.bucket_bytes = 1});

    // A collective ends only after those that were started before it.
    Tensor seen_midway;
    const Tensor hidden = autograd::record("probe", first.detach(), {first}, [&](autograd::Backward& pass) {
      world.all_reduce(zeros({}, here()));
      seen_midway = last.grad().clone();
      pass.give(0, pass.grad());
    });

    sync.backward(sum(hidden) + ramp(last, 1 + world.rank()), 1);
    CHECK_EQUAL(seen_midway, pair_of(3));
  });
}

TEST_CASE("a bfloat16 all-reduce rounds the gradients but not the counts") {
  on_ranks(2, [](const dist::Group& world) {
    const Tensor coarse = parameter();
    const Tensor fine = parameter();
    dist::GradientSync sync(world, {{"coarse", coarse}, {"fine", fine}},
                            {.bucket_bytes = 1, .reduce_dtype = DType::bfloat16});

    // bfloat16 holds 256, but neither 256.25 nor 257.
    const bool is_first = world.rank() == 0;
    const double slope = is_first ? 1 : 0;
    sync.backward(ramp(coarse, slope) + ramp(fine, slope * (1 + 1.0 / 1024)), is_first ? 256 : 1);

    CHECK_CLOSE(coarse.grad(), pair_of(256.0 / 257), 1e-7);
    CHECK_CLOSE(fine.grad(), pair_of(256.0 / 257), 1e-7);
  });
}

TEST_CASE("two models with equal parameter names keep their own gradients") {
  on_ranks(2, [](const dist::Group& world) {
    const Tensor first = parameter();
    const Tensor second = parameter();
    const Tensor third = parameter();
    dist::GradientSync joint_sync(world, {{"weight", first}, {"weight", second}, {"tied", first}});
    dist::GradientSync own_sync(world, {{"weight", third}});

    joint_sync.backward(ramp(first, 2 * world.rank()) + ramp(second, 4 * world.rank()), 1);
    own_sync.backward(ramp(third, 6 * world.rank()), 1);

    CHECK_EQUAL(first.grad(), pair_of(1));
    CHECK_EQUAL(second.grad(), pair_of(2));
    CHECK_EQUAL(third.grad(), pair_of(3));
  });
}

TEST_CASE("a forward pass on one rank alone communicates nothing") {
  on_ranks(2, [](const dist::Group& world) {
    Trainer trainer(world, 0, {});
    const Batch batch = part_of(samples(1, 8), world.shard(), device());

    if (world.rank() == 0) CHECK(trainer.models.classifier.loss(trainer.models.words, batch).item() > 0);
    trainer.step(batch);
    CHECK_NOTHROW(trainer.sync.check_replicas());
  });
}

TEST_CASE("parameters train alone again once their GradientSync is gone") {
  on_ranks(2, [](const dist::Group& world) {
    const NamedTensors parameters = {{"used", parameter()}, {"unused", parameter()}};
    const Tensor& unused = parameters[1].tensor;
    optim::SGD sgd(parameters, {.lr = 1});

    dist::GradientSync(world, parameters).backward(ramp(parameters[0].tensor, 1), 1);

    sgd.zero_grad();
    ramp(unused, 3).backward();
    sgd.step();
    CHECK_EQUAL(unused.detach(), pair_of(-2));
  });
}

}  // namespace
}  // namespace tandem::test
