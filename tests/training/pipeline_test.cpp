#include "table_teams.h"

namespace tandem::test {
namespace {

constexpr int64_t ignored = -1;

/// Predicts an id from an id, with one table at both ends. Every rank builds all of it, and uses its stage's
/// part.
struct Tower : nn::Module {
  static constexpr int depth = 4;

  Tower(int stage, int stages) : begin(depth * stage / stages), end(depth * (stage + 1) / stages) {
    manual_seed(1);
    table = &add("table", nn::Embedding(vocabulary, width));
    for (int index = 0; index < depth; ++index) {
      layers.push_back(&add(std::to_string(index), nn::Linear(width, width)));
    }
    to(device());
  }

  Tensor operator()(const Tensor& input) const {
    Tensor x = begin == 0 ? (*table)(input) : input;
    for (int index = begin; index < end; ++index) {
      x = tanh((*layers[index])(x));
    }
    return end == depth ? linear(x, table->weight) : x;
  }

  NamedTensors tied() const {
    return begin == 0 || end == depth ? table->parameters("table") : NamedTensors();
  }

  NamedTensors trained() const {
    NamedTensors all = tied();
    for (int index = begin; index < end; ++index) {
      const NamedTensors own = layers[index]->parameters(std::to_string(index));
      all.insert(all.end(), own.begin(), own.end());
    }
    return all;
  }

  int begin, end;
  const nn::Embedding* table;
  std::vector<const nn::Linear*> layers;
};

Tensor labels_counted(const Tensor& labels) {
  return sum(labels != ignored);
}

/// It is 0/0 for a micro-batch without labels.
Tensor label_loss(const Tensor& logits, const Tensor& labels) {
  return cross_entropy(logits, labels, {.reduction = Reduction::sum, .ignore_index = ignored}) /
         labels_counted(labels).to(DType::float32);
}

/// Ids and labels, of which the second and third are ignored.
Batch labelled_ids(int step, int64_t rows) {
  Generator generator(step);
  const Batch batch = {generator.integers({rows}, 0, vocabulary), generator.integers({rows}, 0, vocabulary)};

  batch[1].slice(0, 1, 3).fill_(ignored);
  return batch;
}

void check_pipeline(const dist::Group& world, const dist::PipelineOptions& options, bool is_sharded = false) {
  INFO(options.stages, " stages, ", options.micro_batches, " micro-batches, sharded: ", is_sharded);
  constexpr double max_norm = 0.5;
  const optim::SGDOptions sgd_options = {.lr = 0.1, .momentum = 0.9};

  dist::Pipeline pipeline(world, options);
  const Tower tower(pipeline.stage(), pipeline.stages());
  const dist::Stage stage = {.forward = std::cref(tower), .loss = label_loss, .count = labels_counted};

  dist::GradientSync sync = pipeline.gradient_sync(tower.trained(), {.shard_optimizer = is_sharded});
  sync.share(pipeline.ends(), tower.tied());
  optim::SGD sgd(tower.trained(), sgd_options);

  dist::CapturedStep step(world, [&](const Tensor& ids, const Tensor& labels) {
    sgd.zero_grad();
    const Tensor loss = pipeline.backward(sync, stage, ids, labels);
    const Tensor norm = sync.clip_grad_norm(max_norm);
    sgd.step();
    return std::vector{loss, norm};
  });

  const Tower whole(0, 1);
  optim::SGD whole_sgd(whole.trained(), sgd_options);
  int steps = 0;

  // The third batch is a replay, and the last leaves most replicas and micro-batches empty.
  for (const int64_t rows : {11, 11, 11, 1}) {
    const Batch batch = labelled_ids(++steps, rows);
    const Batch mine = part_of(batch, pipeline.replicas().shard(), device());
    const std::vector<Tensor> results = step(mine[0], mine[1]);

    const bool has_labels = labels_counted(mine[1]).item() > 0;
    CHECK_CLOSE(results[0], has_labels ? label_loss(whole(mine[0]), mine[1]).detach() : zeros({}), 1e-5);

    whole_sgd.zero_grad();
    label_loss(whole(batch[0].to(device())), batch[1].to(device())).backward();
    CHECK_CLOSE(results[1], optim::clip_grad_norm(whole.trained(), max_norm), 1e-5);
    whole_sgd.step();
  }

  check_close(tower.trained(), whole.trained(), 1e-5);
  sync.check_replicas();

  for (const int64_t rows : {0, 5}) {
    const Tensor ids = arange(rows, device());
    CHECK_CLOSE(pipeline.forward(stage, ids), whole(ids).detach(), 1e-5);
  }
}

Tensor squared_error(const Tensor& output, const Tensor& targets) {
  return mse_loss(output, targets);
}

TEST_CASE("stages, replicas and a tied table match one process") {
  on_ranks(4, [](const dist::Group& world) {
    check_pipeline(world, {.stages = 4, .micro_batches = 6});
    check_pipeline(world, {.stages = 4, .micro_batches = 1}, true);
    check_pipeline(world, {.stages = 2, .micro_batches = 2});
    check_pipeline(world, {.stages = 2, .micro_batches = 3}, true);
  });
}

TEST_CASE("a first stage with a row-sparse table matches one process") {
  on_ranks(4, [](const dist::Group& world) {
    const auto make_table = [] {
      manual_seed(1);
      nn::Embedding table(vocabulary, width, {.sparse = true});
      table.to(device());
      return table;
    };
    const nn::Embedding table = make_table();
    const nn::Embedding whole = make_table();

    dist::Pipeline pipeline(world, {.stages = 2, .micro_batches = 2});
    const bool is_first = pipeline.stage() == 0;
    dist::GradientSync sync = pipeline.gradient_sync(is_first ? table.parameters() : NamedTensors());

    const dist::Stage stage = {.forward = [&](const Tensor& x) { return is_first ? table(x) : tanh(x); },
                               .loss = [](const Tensor& a, const Tensor& b) { return mse_loss(a, b); }};
    const Batch batch = {labelled_ids(1, 16)[0], ones({16, width})};
    const Batch mine = part_of(batch, pipeline.replicas().shard(), device());

    pipeline.backward(sync, stage, mine[0], mine[1]);
    mse_loss(tanh(whole(batch[0].to(device()))), batch[1].to(device())).backward();
    if (is_first) CHECK_CLOSE(table.weight.grad(), whole.weight.grad(), 1e-6);
  });
}

TEST_CASE("a first stage with a sharded table takes batches that are shorter than its micro-batches") {
  on_ranks(4, [](const dist::Group& world) {
    dist::Pipeline pipeline(world, {.stages = 2, .micro_batches = 3});
    const bool is_first = pipeline.stage() == 0;

    const auto make_table = [](const dist::Group& owners) {
      manual_seed(1);
      return dist::ShardedTable(owners, vocabulary, width);
    };
    const dist::ShardedTable whole = make_table(dist::Group(device()));
    const dist::ShardedTable table = make_table(is_first ? pipeline.replicas() : dist::Group(device()));
    dist::GradientSync sync = pipeline.gradient_sync(is_first ? table.parameters() : NamedTensors());

    const auto look_up = [&](const Tensor& words) {
      const auto [rows, ids] = table.fetch(words);
      return embedding(ids, rows);
    };
    const dist::Stage stage = {.forward = [&](const Tensor& x) { return is_first ? look_up(x) : tanh(x); },
                               .loss = [](const Tensor& a, const Tensor& b) { return mse_loss(a, b); }};

    for (const int64_t size : {5, 1}) {
      const Batch batch = {arange(size), ones({size, width})};
      const Batch mine = part_of(batch, pipeline.replicas().shard(), device());
      const auto whole_output = [&](const Tensor& ids) {
        return tanh(embedding(ids.to(device()), whole.weight));
      };

      CHECK(std::isfinite(pipeline.backward(sync, stage, mine[0], mine[1]).item()));
      CHECK_CLOSE(pipeline.forward(stage, mine[0]), whole_output(mine[0]).detach(), 1e-6);

      mse_loss(whole_output(batch[0]), batch[1].to(device())).backward();
      if (is_first) CHECK_CLOSE(table.weight.grad(), own_rows_of(whole.weight.grad(), table.group()), 1e-6);
    }
  });
}

TEST_CASE("a pipeline of one stage matches one process") {
  check_pipeline(dist::Group(device()), {});
  check_pipeline(dist::Group(device()), {.micro_batches = 3});
}

TEST_CASE("a stage alternates forward and backward, and holds no more micro-batches than there are stages") {
  on_ranks(3, [](const dist::Group& world) {
    dist::Pipeline pipeline(world, {.stages = 3, .micro_batches = 5});
    const Tensor gain = full({}, 2, here()).requires_grad_();
    dist::GradientSync sync = pipeline.gradient_sync({{"gain", gain}});

    std::string events;
    const auto forward = [&](const Tensor& x) {
      const Tensor y = x * gain;
      events += 'F';

      return autograd::record("spy", y, {y}, [&](autograd::Backward& pass) {
        events += 'B';
        pass.give(0, pass.grad());
      });
    };

    // On the CPU, more than a socket holds.
    const Tensor rows = ones({5, device().is_cpu() ? 1 << 20 : 8}, here());
    const Tensor loss = pipeline.backward(sync, {.forward = forward, .loss = squared_error}, rows, rows);

    const std::vector<std::string> expected = {"FFFBFBFBBB", "FFBFBFBFBB", "FBFBFBFBFB"};
    CHECK(events == expected[pipeline.stage()]);
    CHECK(loss.item() == doctest::Approx(7 * 7));
    CHECK(gain.grad().item() == doctest::Approx(2 * 7 * 4));
  });
}

TEST_CASE("a frozen first stage gets no gradient, and bfloat16 may pass between stages") {
  on_ranks(2, [](const dist::Group& world) {
    dist::Pipeline pipeline(world, {.stages = 2, .micro_batches = 2});
    const Tensor rows = ones({3, 2}, here());

    for (const bool is_frozen : {true, false}) {
      const Tensor gain = full({}, 2, here()).requires_grad_(!is_frozen || pipeline.stage() == 1);
      dist::GradientSync sync = pipeline.gradient_sync({{"gain", gain}});

      const auto forward = [&](const Tensor& x) {
        return (x * gain).to(pipeline.stage() == 0 ? DType::bfloat16 : DType::float32);
      };
      pipeline.backward(sync, {.forward = forward, .loss = squared_error}, rows, rows);

      if (gain.requires_grad()) CHECK(gain.grad().item() == doctest::Approx(2 * 3 * 2));
    }
  });
}

TEST_CASE("a layout that cannot work is refused on all ranks, with the numbers") {
  on_ranks(2, [](const dist::Group& world) {
    CHECK_ERROR(dist::Pipeline(world, {.stages = 3}),
                "3 stages need a multiple of 3 ranks, but 'world' has 2");
    CHECK_ERROR(dist::Pipeline(world, {.stages = 0}), "there are 0 stages and 1 micro-batches");
    CHECK_ERROR(dist::Pipeline(world, {.stages = 2, .micro_batches = 4 + world.rank()}),
                "rank 0: 2 stages and 4 micro-batches; rank 1: 2 stages and 5 micro-batches");

    dist::Pipeline pipeline(world, {.stages = 2});
    dist::GradientSync sync = pipeline.gradient_sync({});
    CHECK_ERROR(sync.share(pipeline.ends(), {{"table", ones({9, 4 + world.rank()}, here())}}),
                "'table' is float32 [9, 4] (frozen) on rank 0, but float32 [9, 5] (frozen) on rank 1");

    const dist::Stage stage = {.forward = [](const Tensor& x) { return x; }, .loss = squared_error};
    const auto train_on = [&](const Tensor& rows) { pipeline.backward(sync, stage, rows, rows); };

    CHECK_ERROR(train_on(ones({4 + world.rank()}, here())), "stage 0 has 4 rows, but stage 1 has 5");
    CHECK_ERROR(train_on(full({4}, world.rank(), here())), "stages 0 and 1 have different targets");
    CHECK_ERROR(train_on({}), "every stage needs the batch");
    CHECK_ERROR(pipeline.backward(sync, stage, ones({4}), ones({3})), "inputs [4] and the targets [3]");
  });
}

TEST_CASE("stages whose shapes differ end the job at its first micro-batch") {
  const Outcome outcome = outcome_on_ranks(2, [](const dist::Group& world) {
    dist::Pipeline pipeline(world, {.stages = 2, .micro_batches = 4});
    nn::Linear layer(6, 5);
    layer.to(device());

    dist::GradientSync sync = pipeline.gradient_sync(layer.parameters());
    pipeline.backward(sync, {.forward = std::cref(layer), .loss = squared_error}, ones({8, 6}, here()),
                      ones({8, 5}, here()));
  });

  INFO(outcome.output);
  CHECK(outcome.status != 0);
  CHECK(contains(outcome.output, "stage 1 failed on the float32 [2, 5] that stage 0 returned"));
  CHECK(contains(outcome.output, "expects 6"));
}

}  // namespace
}  // namespace tandem::test
