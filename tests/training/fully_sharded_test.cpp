#include <filesystem>

#include "two_teams.h"

namespace tandem::test {
namespace {

constexpr dist::GradientSyncOptions fully_sharded = {.shard_parameters = true};
constexpr int64_t tokens = 11;

/// Residual layers of odd sizes between a table and its transpose, and one that only some batches reach.
struct TiedStack : nn::Module {
  explicit TiedStack(int64_t width = 7, int depth = 3)
      : table(add("table", nn::Embedding(tokens, width))), head(add("head", nn::Linear(width, tokens))) {
    for (int index = 0; index <= depth; ++index) {
      layers.push_back(&add(std::to_string(index), nn::Linear(width, width)));
    }
    nn::tie(head.weight, table.weight);
    nn::init::normal_(table.weight, 0, 0.3);
  }

  Tensor loss(const Tensor& ids, bool takes_last = false) const {
    Tensor x = table(ids);
    for (const nn::Linear* layer : std::span(layers).first(layers.size() - !takes_last)) {
      const auto residual = [layer](const Tensor& in) { return in + tanh((*layer)(in)); };
      x = recomputes ? recompute(residual, x) : residual(x);
    }
    return cross_entropy(head(x), ids);
  }

  nn::Embedding& table;
  nn::Linear& head;
  std::vector<nn::Linear*> layers;
  bool recomputes = false;
};

TiedStack make_stack(const dist::Group& team, bool is_sharded, int64_t width = 7, int depth = 3) {
  manual_seed(1);
  std::optional<dist::ShardedInit> sharded;
  if (is_sharded) sharded.emplace(team);

  TiedStack model(width, depth);
  model.to(device());
  return model;
}

struct StackJob {
  StackJob(const dist::Group& team, const dist::GradientSyncOptions& options, int64_t width = 7,
           int depth = 3)
      : model(make_stack(team, options.shard_parameters, width, depth)),
        sync(team, model.parameters(), options),
        adam(model.parameters(), {.lr = 0.01, .weight_decay = 0.1}) {}

  Tensor step(const Tensor& ids) {
    adam.zero_grad();
    Tensor loss = ids.numel() > 0 ? model.loss(ids) : zeros({}, here());
    sync.backward(loss, ids.numel());
    sync.clip_grad_norm(0.5);
    adam.step();
    return loss;
  }

  TiedStack model;
  dist::GradientSync sync;
  optim::AdamW adam;
};

Tensor some_ids(int seed, int64_t count) {
  return Generator(seed).integers({count}, 0, tokens).to(device());
}

/// Runs `work` on a replicated job and on a fully sharded one, which must end alike.
void check_like_replicas(const dist::Group& world, const std::function<void(StackJob&)>& work,
                         dist::GradientSyncOptions options = {}, double tolerance = 1e-5) {
  StackJob replicated(world, options);
  options.shard_parameters = true;
  StackJob sharded(world, options);

  work(replicated);
  work(sharded);
  check_close(sharded.model.parameters(), replicated.model.parameters(), tolerance);
}

TEST_CASE("sharded parameters train as replicas do, whatever each rank's part of a step is") {
  on_ranks(3, [](const dist::Group& world) {
    const int rank = world.rank();

    // Rank 0 has no samples, and the last layer no gradient, so it must not decay.
    check_like_replicas(world, [&](StackJob& job) {
      for (int step = 0; step < 2; ++step) {
        job.step(some_ids(step + rank, 2 * rank));
      }
    });

    // The ranks have 0, 1 and 2 micro-batches more, and one has a layer more. The second step adds to the
    // first.
    check_like_replicas(world, [&](StackJob& job) {
      for (int step = 0; step < 2; ++step) {
        for (int index = 0; index < rank; ++index) {
          job.sync.accumulate(job.model.loss(some_ids(index, 2)), 2);
        }
        job.sync.backward(job.model.loss(some_ids(rank, 3), rank == 1), 3);
      }
      job.adam.step();
    });

    // Two losses, one of them counted on the device, after a micro-batch that is discarded.
    check_like_replicas(world, [&](StackJob& job) {
      const auto losses = [&](int seed) {
        return std::vector<dist::CountedLoss>{
            {job.model.loss(some_ids(seed, 1 + rank)), 1 + rank},
            {job.model.loss(some_ids(seed + 1, 2), true), full({}, rank == 2 ? 0 : 2, here())}};
      };
      job.sync.accumulate(losses(9));
      job.adam.zero_grad();

      job.sync.accumulate(losses(rank));
      job.sync.backward(losses(rank + 3));
      optim::SGD(job.model.parameters(), {.lr = 0.5}).step();
    });
  });
}

TEST_CASE("sharded parameters work with teams, shared tables, micro-batches and clipping") {
  on_ranks(4, [](const dist::Group& world) {
    check_against_one_process(world, 2,
                              {.steps = 3, .with_adam = true, .max_norm = 0.1, .sync = fully_sharded});
    check_against_one_process(world, 1, {.steps = 3, .micro_batches = 2, .sync = fully_sharded});
  });
}

TEST_CASE("sharded parameters work in a pipeline whose replicas have unequal batches") {
  on_ranks(4, [](const dist::Group& world) {
    dist::Pipeline pipeline(world, {.stages = 2, .micro_batches = 3});
    const Tensor rows = Generator(0).normal({pipeline.replicas().rank() == 0 ? 4 : 1, 5}).to(device());

    const auto trained = [&](bool is_sharded) {
      manual_seed(pipeline.stage());
      nn::Sequential layers{nn::Linear(5, 5), nn::Linear(5, 5), nn::Linear(5, 5), nn::Linear(5, 5)};
      layers.to(device());

      dist::GradientSync sync = pipeline.gradient_sync(layers.parameters(), {.shard_parameters = is_sharded});
      const dist::Stage stage = {.forward = std::cref(layers),
                                 .loss = [](const Tensor& a, const Tensor& b) { return mse_loss(a, b); }};
      optim::SGD sgd(layers.parameters(), {.lr = 0.5});
      Tensor evaluated = rows;

      for (int step = 0; step < 2; ++step) {
        sgd.zero_grad();
        pipeline.backward(sync, stage, rows, rows);
        sgd.step();
        if (pipeline.replicas().rank() == 0) evaluated = pipeline.forward(stage, rows);
      }
      return evaluated;
    };

    const Tensor expected = trained(false);
    CHECK_CLOSE(trained(true), expected, 1e-6);
  });
}

TEST_CASE("sharded parameters work with bfloat16, skipping, freezing and rules that need whole matrices") {
  on_ranks(2, [](const dist::Group& world) {
    const Tensor ids = some_ids(world.rank(), 4);

    check_like_replicas(
        world,
        [&](StackJob& job) {
          const PrecisionScope scope(Precision::bfloat16);
          job.step(ids);
          job.step(ids);
        },
        {.reduce_dtype = DType::bfloat16}, 1e-3);

    check_like_replicas(
        world,
        [&](StackJob& job) {
          job.sync.backward(job.model.loss(ids) * (world.rank() == 1 ? NAN : 1), 4);
          job.adam.step();
          CHECK(job.sync.skipped_steps().count == 1);

          job.model.layers[1]->weight.requires_grad_(false);
          job.step(ids);
          optim::Muon({{"0", job.model.layers[0]->weight}, {"2", job.model.layers[2]->weight}}).step();
          job.step(ids);
        },
        {.skip_non_finite = true});
  });
}

TEST_CASE("convolutions and recurrent layers keep no whole copy of sharded parameters for backward") {
  on_ranks(2, [](const dist::Group& world) {
    const auto trained = [&](bool is_sharded) {
      manual_seed(1);
      nn::Sequential convolutions;
      for (int layer = 0; layer < 12; ++layer) {
        convolutions.append(nn::Conv2d(8, 8, 3, {.padding = 1}));
      }
      nn::GRU gru(8, 8);
      convolutions.to(device());
      gru.to(device());

      NamedTensors parameters = convolutions.parameters("convolutions");
      std::ranges::copy(gru.parameters("gru"), std::back_inserter(parameters));
      dist::GradientSync sync(world, parameters, {.shard_parameters = is_sharded});

      const int64_t before = memory_stats(device()).bytes_in_use;
      const Tensor features = convolutions(full({1, 8, 1, 2}, world.rank(), here()));
      const int64_t kept = memory_stats(device()).bytes_in_use - before;

      sync.backward(sum(gru(features.reshape({1, 2, 8})).output), 1);
      optim::SGD(parameters, {.lr = 0.5}).step();
      return std::pair(parameters, kept);
    };

    const auto [sharded, kept_when_sharded] = trained(true);
    const auto [replicated, kept] = trained(false);
    check_close(sharded, replicated, 1e-6);
    CHECK(kept_when_sharded < kept / 2);
  });
}

TEST_CASE("a captured step that recomputes with sharded parameters gives the plain step's bits") {
  on_ranks(2, [](const dist::Group& world) {
    const auto trained = [&](bool is_captured) {
      StackJob job(world, fully_sharded);
      job.model.recomputes = is_captured;

      const auto eager = [&](const Tensor& ids) {
        Tensor loss = job.step(ids);

        const NoGrad no_grad;
        job.model.layers[0]->weight *= 0.9;
        return loss;
      };
      dist::CapturedStep captured(world, eager);

      std::vector<float> losses;
      for (int step = 0; step < 4; ++step) {
        const Tensor ids = some_ids(step, 3 * world.rank());
        is_captured ? captured(ids) : eager(ids);

        // What this leaves gathered must not serve the next step, nor the next evaluation.
        const NoGrad no_grad;
        if (world.rank() == 0) losses.push_back(job.model.loss(some_ids(0, 2)).item<float>());
      }
      return std::pair(losses, dist::checksum(job.model.parameters()));
    };

    CHECK(trained(true) == trained(false));
  });
}

TEST_CASE("one rank can read, write and save sharded parameters, which start as they would on one") {
  on_ranks(3, [](const dist::Group& world) {
    const ScratchFolder folder;
    const TiedStack expected = make_stack(world, false);
    nn::init::normal_(expected.layers[0]->weight);

    // As with replicas, the first rank's values win.
    manual_seed(1 + world.rank());
    const TiedStack model = [&] {
      const dist::ShardedInit sharded(world);
      return TiedStack();
    }();
    nn::init::normal_(model.layers[0]->weight);
    dist::GradientSync sync(world, model.parameters(), fully_sharded);
    check_close(model.parameters(), expected.parameters(), 0);

    if (world.rank() == 2) model.head.bias.detach().fill_(3);
    expected.head.bias.detach().fill_(3);
    for (const TiedStack* stack : {&model, &expected}) {
      const Tensor& weight = stack->layers[1]->weight;
      from_blob(weight.data<float>(), {2}, {.device = device()}).fill_(5);
    }
    world.barrier();

    if (world.rank() == 1) {
      save(model.state_dict(), folder.path("alone"));
      save(expected.state_dict(), folder.path("expected"));
      CHECK(read_file(folder.path("alone")) == read_file(folder.path("expected")));
    }

    dist::save(world, model.state_dict(), folder.path("together"));
    if (world.rank() == 0) {
      save(expected.state_dict(), folder.path("expected"));
      CHECK(read_file(folder.path("together")) == read_file(folder.path("expected")));
    }
  });
}

TEST_CASE("sharded parameters load from a file on all ranks or on one, and train on") {
  on_ranks(2, [](const dist::Group& world) {
    const ScratchFolder folder;
    manual_seed(2);
    const TiedStack expected;
    save(expected.state_dict(), folder.path("weights"));

    StackJob job(world, fully_sharded);
    for (int step = 0; step < 7; ++step) {
      if (world.rank() >= step % 2) dist::load(job.model, folder.path("weights"));
      world.barrier();

      check_close(job.model.parameters(), expected.parameters(), 0);
      job.step(some_ids(step, 2));
    }
  });
}

TEST_CASE("a rank holds 1/N of the weights, gradients and state, and never much more") {
  on_ranks(3, [](const dist::Group& world) {
    constexpr int64_t width = 128, layers = 24;
    constexpr double share = sizeof(float) * (layers * (width + 1) + tokens) * width / 3.0;

    const int64_t before = memory_stats(device()).bytes_in_use;
    const auto shares_at = [&](int64_t MemoryStats::*moment) {
      return static_cast<double>(memory_stats(device()).*moment - before) / share;
    };

    StackJob job(world, fully_sharded, width, layers - 1);
    CHECK(shares_at(&MemoryStats::peak_bytes_in_use) < 1.6);  // Of the 3 that a whole model is.

    int64_t weights = 0;
    for (const NamedTensor& parameter : job.model.parameters()) {
      weights += dist::bytes_held(parameter.tensor);
    }
    CHECK(static_cast<double>(weights) / share == doctest::Approx(1).scale(0).epsilon(0.05));

    // Weights, gradients and two moments. Six blocks may be whole at once. Each is an eighth of a share,
    // which its size class makes a quarter larger.
    job.step(some_ids(0, 1));
    job.step(some_ids(1, 1));
    CHECK(shares_at(&MemoryStats::bytes_in_use) == doctest::Approx(4).scale(0).epsilon(0.05));
    CHECK(shares_at(&MemoryStats::peak_bytes_in_use) < 4 * 1.05 + 6 * 1.25 / 8);
  });
}

TEST_CASE("checkpoints pass between sharded parameters and any other layout") {
  on_ranks(3, [](const dist::Group& world) {
    const std::string folder = std::filesystem::temp_directory_path() / "run";
    const dist::Group pair = world.split(world.rank() < 2 ? "world" : "apart");
    StackJob alone(dist::Group(device()), {});

    const auto go_on = [&](const dist::Group& group, const dist::GradientSyncOptions& options) {
      StackJob job(group, options);
      dist::Checkpoint checkpoint(folder, group, {.handle_signals = false});
      checkpoint.track(group, {{"model", job.model}, {"adam", job.adam}});
      checkpoint.resume();

      const Tensor ids = some_ids(static_cast<int>(checkpoint.steps()), 6);
      job.step(ids.reshape({group.size(), -1})[group.rank()]);
      checkpoint.step();
      checkpoint.save();

      check_close(job.model.parameters(), alone.model.parameters(), 1e-5);
    };

    for (int step = 0; step < 4; ++step) {
      alone.step(some_ids(step, 6));

      if (step % 3 == 0) go_on(world, fully_sharded);
      if (step % 3 != 0 && world.rank() < 2) go_on(pair, {.shard_parameters = step == 1});
      world.barrier();
    }
  });
}

TEST_CASE("what cannot work with sharded parameters is refused") {
  on_ranks(2, [](const dist::Group& world) {
    CHECK_ERROR(dist::GradientSync(world, {}, {.shard_parameters = world.rank() == 0}),
                "shard_parameters is set on rank 0");

    StackJob job(world, fully_sharded);
    const Tensor ids = some_ids(0, 2);
    job.step(ids);

    const Tensor& table = job.model.table.weight;
    CHECK_ERROR(table.grad(), "only a slice of the gradient");
    CHECK_ERROR(to_dlpack(table), "has no lasting address");

    job.model.loss(ids).backward();
    CHECK_ERROR(job.adam.step(), "has not been reduced");

    const int64_t with_whole_gradients = memory_stats(device()).bytes_in_use;
    job.adam.zero_grad();
    CHECK(memory_stats(device()).bytes_in_use <= with_whole_gradients - table.nbytes());
    job.step(ids);

    if (device().is_cuda()) {
      dist::CapturedStep alone(dist::Group(device()), [&](const Tensor& x) { return job.model.loss(x); });
      alone(ids);
      CHECK_ERROR(alone(ids), "so give it a group with all those ranks");
    }

    {
      StackJob other(world, fully_sharded);
      if (world.rank() == 0) other.sync.accumulate(other.model.loss(ids), 2);
      CHECK_ERROR(other.step(ids), "must discard them together");
    }

    job.adam.zero_grad();
    CHECK_ERROR(job.sync.backward(sum(embedding(ids, table, {.sparse = true})), 2),
                "has a row-sparse gradient");

    const TiedStack model = make_stack(world, true);
    CHECK_ERROR(dist::GradientSync(dist::Group(device()), model.parameters()), "give ShardedInit the team");

    model.loss(ids).backward();
    CHECK_ERROR(optim::SGD(model.parameters(), {.lr = 1}).step(), "its gradient is this rank's alone");

    job.model.layers[world.rank()]->bias.detach().fill_(1);
    CHECK_ERROR(world.barrier(), "have made different writes");
  });
}

}  // namespace
}  // namespace tandem::test
