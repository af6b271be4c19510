// A retrieval model, from bags in a loader to recall: sharded tables, row-wise Adagrad, and negatives from
// all ranks.

#include "support/ranks.h"

namespace tandem::test {
namespace {

constexpr int64_t catalogue = 40;

/// 49 users, each with a weighted bag of up to six items that they have seen, and the next item.
data::Dataset viewing_histories() {
  const auto read = [](int64_t first, const data::Batch& rows) {
    for (int64_t row = 0; row < rows.size(); ++row) {
      Generator random(first + row);
      const int64_t length = (first + row) % 7;

      rows.write_bag(0, row, random.integers({length}, 0, catalogue).to_vector<int64_t>(),
                     random.uniform({length}).to_vector());
      rows[1][row].copy_(random.integers({}, 0, catalogue));
    }
  };
  return data::from_ranges(49, {{.bags = {{.has_weights = true}}}, {.dtype = DType::int64}}, read);
}

struct TwoTowers : nn::Module {
  dist::ShardedTable &seen, &items;
  nn::Linear& project = add("project", nn::Linear(8, 8));

  explicit TwoTowers(const dist::Group& owners)
      : seen(add("seen", dist::ShardedTable(owners, catalogue, 8))),
        items(add("items", dist::ShardedTable(owners, catalogue, 8))) {
    to(owners.device());
  }

  /// Of this rank's users against the items of the whole batch, and the place of each one's own.
  std::pair<Tensor, Tensor> scores(const dist::Group& team, const data::Batch& batch) const {
    Bags history = batch.bags(0);
    const std::vector<dist::Fetched> fetched = dist::fetch({{seen, history.ids}, {items, batch[1]}});
    history.ids = fetched[0].ids;

    const Tensor users = project(embedding_bag(history, fetched[0].rows, {Pooling::sum}));
    const auto [keys, offset] = dist::gather(team, embedding(fetched[1].ids, fetched[1].rows));
    return {linear(users, keys), arange(batch.size(), team.device()) + offset};
  }
};

struct TowersOutcome {
  std::vector<Tensor> weights;
  double recall;
  int calls;
};

/// Batches of 16, so the last of each epoch has one user.
TowersOutcome train_towers(const dist::Group& team, const dist::Group& owners, bool captures) {
  manual_seed(0);
  const TwoTowers model(owners);
  dist::GradientSync sync(team, model.parameters());
  optim::RowWiseAdagrad adagrad(model.parameters(), {.lr = 0.2, .eps = 1e-3});
  int calls = 0;

  const auto train = [&](const data::Batch& batch) {
    adagrad.zero_grad();
    const auto [scores, targets] = model.scores(team, batch);
    sync.backward(cross_entropy(scores, targets), batch.size());
    adagrad.step();
    ++calls;
  };
  dist::CapturedStep captured(team, train);

  const data::LoaderOptions options = {.batch_size = 16, .shard = team.shard(), .device = team.device()};
  data::Loader loader(viewing_histories(), options);
  for (int step = 0; step < 12; ++step) {
    captures ? captured(loader.next()) : train(loader.next());
  }

  const NoGrad no_grad;
  dist::RecallAtK recall(3);
  for (const data::Batch& batch : data::Loader(viewing_histories(), options)) {
    const auto [scores, targets] = model.scores(team, batch);
    recall.add(scores, targets);
  }

  std::vector<Tensor> weights = {model.project.weight.detach()};
  for (const dist::ShardedTable* table : {&model.seen, &model.items}) {
    const auto [rows, ids] = table->fetch(arange(catalogue, team.device()));
    weights.push_back(embedding(ids, rows));
  }
  return {weights, recall.result(team), calls};
}

TEST_CASE("two towers with negatives from all ranks train as one process does, short last batch included") {
  on_ranks(3, [](const dist::Group& world) {
    const TowersOutcome expected = train_towers(dist::Group(), dist::Group(), false);
    const TowersOutcome eager = train_towers(world, world, false);
    const TowersOutcome captured = train_towers(world, world, true);
    const TowersOutcome replicated = train_towers(world, dist::Group(world.device()), true);

    for (size_t i = 0; i < expected.weights.size(); ++i) {
      CHECK_CLOSE(eager.weights[i], expected.weights[i], 1e-5);
      CHECK_CLOSE(replicated.weights[i], expected.weights[i], 1e-5);
      CHECK_EQUAL(captured.weights[i], eager.weights[i]);
    }

    CHECK(expected.recall > 0.5);
    CHECK(eager.recall == expected.recall);
    CHECK((captured.calls < 12) == (device().is_cuda() && cuda_device_count() >= 3));
  });
}

TEST_CASE("a sharded table loads and saves word vectors, and a failure reaches all ranks") {
  on_ranks(3, [](const dist::Group& world) {
    const std::string folder = std::getenv("TMPDIR");
    const data::Vocabulary words = data::Vocabulary::from_list({"a", "b", "c", "d"});
    const Tensor whole = Generator(1).normal({5, 3});

    if (world.rank() == 0) data::save_vectors(folder + "/in", words, whole);
    world.barrier();

    const dist::ShardedTable table(world, 5, 3);
    CHECK(data::load_vectors(folder + "/in", words, table.weight) == 4);
    dist::save_vectors(folder + "/out", words, table);
    CHECK(read_file(folder + "/out") == read_file(folder + "/in"));

    CHECK_ERROR(dist::save_vectors(folder + "/no/such", words, table), "no/such");
    CHECK_ERROR(data::save_vectors(folder + "/part", words, table.weight), "call dist::save_vectors");
  });
}

}  // namespace
}  // namespace tandem::test
