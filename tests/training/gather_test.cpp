#include <numeric>

#include "two_teams.h"

namespace tandem::test {
namespace {

using Counts = std::vector<int64_t>;

/// The rows of `whole` that `group`'s rank gets, on its device.
Tensor rows_by_counts(const Tensor& whole, const Counts& counts, const dist::Group& group) {
  const int64_t start = std::accumulate(counts.begin(), counts.begin() + group.rank(), int64_t{0});
  return whole.slice(0, start, start + counts[group.rank()]).to(group.device());
}

/// Two towers, which learn to pick each query's key from those of all ranks.
class Towers {
 public:
  Towers(const dist::Group& team, bool has_table)
      : team_(team), has_table_(has_table), sync_(team, parameters_, {.bucket_bytes = 1}) {}

  /// Query i belongs to key i. The loss is left undefined without queries.
  Tensor loss(const Tensor& query_inputs, const Tensor& key_ids, const Tensor& targets) const {
    Tensor own_keys = empty({0, 4}, {.device = team_.device()});
    if (key_ids.numel() > 0) {
      own_keys = tanh(linear(embedding(key_ids, weight(0), {.sparse = has_table_}), weight(1)));
    }

    const Tensor keys = dist::gather(team_, own_keys).values;
    if (targets.numel() == 0) return {};

    // The query tower's buckets are complete before backward comes to the gather.
    const Tensor queries = linear(tanh(linear(query_inputs, weight(2))), weight(3));
    return cross_entropy(linear(queries, keys), targets);
  }

  /// Of seven queries and keys.
  void step(const Counts& queries, const Counts& keys, bool accumulates) {
    sgd_.zero_grad();

    for (int seed = accumulates ? 1 : 0; seed >= 0; --seed) {
      const Tensor value =
          loss(rows_by_counts(Generator(seed).normal({7, 4}), queries, team_),
               rows_by_counts(arange(7), keys, team_), rows_by_counts(arange(7), queries, team_));
      seed > 0 ? sync_.accumulate(value, queries[team_.rank()])
               : sync_.backward(value, queries[team_.rank()]);
    }
    sgd_.step();
  }

  void step(const Tensor& query_inputs, const Tensor& key_ids) {
    sgd_.zero_grad();
    sync_.backward(loss(query_inputs, key_ids, key_ids), key_ids.size(0));
    sgd_.step();
  }

  std::vector<Tensor> weights() const { return {weight(0), weight(1), weight(2), weight(3)}; }

 private:
  const Tensor& weight(int index) const { return parameters_[index].tensor; }

  NamedTensor random_weight(int seed, int64_t rows) const {
    return {std::to_string(seed), Generator(seed).normal({rows, 4}).to(team_.device()).requires_grad_()};
  }

  dist::Group team_;
  bool has_table_;
  NamedTensors parameters_ = {random_weight(10, 7), random_weight(11, 4), random_weight(12, 4),
                              random_weight(13, 4)};
  dist::GradientSync sync_;
  optim::SGD sgd_{parameters_, {.lr = 0.1}};
};

void check_same_weights(const Towers& a, const Towers& b) {
  const NoGrad no_grad;
  CHECK_CLOSE(cat(a.weights()), cat(b.weights()), 1e-5);
}

TEST_CASE("gather joins unequal parts, and backward sums each part's gradient over the ranks") {
  const auto body = [](const dist::Group& world) {
    const Counts counts = world.size() == 1 ? Counts{5} : Counts{2, 0, 3};
    const Tensor whole = arange(10).reshape({5, 2}).to(DType::float32);

    for (const DType dtype : {DType::float32, DType::bfloat16}) {
      // The last of three ranks wants no gradient.
      const Tensor own = rows_by_counts(whole, counts, world).to(dtype).clone();
      if (world.rank() < 2) own.requires_grad_();

      const auto [values, offset] = dist::gather(world, own);
      CHECK_EQUAL(values.detach(), whole.to(dtype));
      CHECK(offset == (world.rank() == 0 ? 0 : 2));

      sum(values.transpose() * whole.transpose().to(world.device()) * (world.rank() + 1)).backward();
      if (world.rank() < 2) CHECK_EQUAL(own.grad(), own.detach() * (world.size() == 1 ? 1 : 6));
    }

    const Tensor ids = dist::gather(world, rows_by_counts(arange(5), counts, world)).values;
    CHECK_EQUAL(ids, arange(5));
    CHECK(dist::gather(world, zeros({0, 3}, here())).values.shape() == Shape{0, 3});
  };
  on_ranks(1, body);
  on_ranks(3, body);
}

TEST_CASE("a contrastive loss over gathered keys trains as one process does") {
  on_ranks(3, [](const dist::Group& world) {
    for (const bool has_table : {false, true}) {
      Towers alone(dist::Group(world.device()), has_table);
      Towers together(world, has_table);

      const auto check = [&](const Counts& queries, const Counts& keys, bool accumulates) {
        alone.step(Counts{7}, Counts{7}, accumulates);
        together.step(queries, keys, accumulates);
        check_same_weights(together, alone);
      };

      check({1, 4, 2}, {1, 4, 2}, false);
      check({0, 4, 3}, {0, 4, 3}, false);
      check({5, 0, 2}, {5, 0, 2}, true);
      check({7, 0, 0}, {0, 3, 4}, false);  // Only ranks with a count of 0 run the key tower.
    }
  });
}

TEST_CASE("a captured step gathers, for each division of the batch") {
  on_ranks(2, [](const dist::Group& world) {
    Towers alone(dist::Group(world.device()), false);
    Towers together(world, false);
    dist::CapturedStep step(world,
                            [&](const Tensor& inputs, const Tensor& ids) { together.step(inputs, ids); });

    for (int index = 0; index < 6; ++index) {
      const Counts counts = index % 2 == 0 ? Counts{3, 4} : Counts{7, 0};
      const Tensor inputs = Generator(index).normal({7, 4});

      alone.step(inputs.to(world.device()), arange(7).to(world.device()));
      step(rows_by_counts(inputs, counts, world), rows_by_counts(arange(7), counts, world));
    }
    check_same_weights(together, alone);
  });
}

TEST_CASE(
    "with a count of 0 on the device, a rank's loss is left out of a gather's gradients, and its rows are "
    "not") {
  on_ranks(2, [](const dist::Group& world) {
    const Tensor weight = ones({1}, here()).requires_grad_();
    dist::GradientSync sync(world, {{"weight", weight}});
    const Tensor count = full({}, 4 * world.rank(), here());

    const Tensor all = dist::gather(world, weight * (world.rank() + 2)).values;
    sync.backward(sum(all) * count / count, count);
    CHECK(weight.grad().item() == 2 + 3);
  });
}

TEST_CASE("a gather may belong to one of several losses, or to none") {
  on_ranks(2, [](const dist::Group& world) {
    const Tensor weight = ones({1}, here()).requires_grad_();
    dist::GradientSync sync(world, {{"weight", weight}});
    const Tensor for_a_metric = dist::gather(world, weight * 100).values;

    // A bfloat16 loss takes a pass of its own, also on the rank that has none.
    for (const DType dtype : {DType::float32, DType::bfloat16}) {
      const Tensor all = dist::gather(world, weight * (world.rank() + 2)).values;

      weight.zero_grad();
      sync.backward({{sum(weight * 10), 1}, {sum(all).to(dtype), 4 * world.rank()}});
      CHECK(weight.grad().item() == 10 + 2 + 3);
    }
    CHECK_EQUAL(for_a_metric.detach(), full({2}, 100));
  });
}

TEST_CASE("losses that share a gather each bring their own count from the device") {
  on_ranks(2, [](const dist::Group& world) {
    const Tensor weight = ones({1}, here()).requires_grad_();
    dist::GradientSync sync(world, {{"weight", weight}});

    for (const int place : {0, 1}) {
      const Tensor all = dist::gather(world, weight * 1).values;

      std::vector<dist::CountedLoss> losses = {{10 * sum(all), 1}};
      losses.emplace(losses.begin() + place, sum(all), full({}, world.rank(), here()));

      weight.zero_grad();
      sync.backward(losses);
      CHECK(weight.grad().item() == 2 * (10 + 1));
    }
  });
}

TEST_CASE("gathers that never see a backward do not pile up") {
  on_ranks(2, [](const dist::Group& world) {
    const Tensor weight = ones({1000}, here()).requires_grad_();

    std::vector<int64_t> in_use;
    for (int step = 0; step < 4; ++step) {
      dist::gather(world, tanh(weight));
      in_use.push_back(memory_stats(world.device()).bytes_in_use);
    }
    CHECK(in_use[3] == in_use[1]);
  });
}

TEST_CASE("a gather that cannot work is refused on every rank") {
  on_ranks(2, [](const dist::Group& world) {
    const Tensor weight = ones({2}, here()).requires_grad_();

    CHECK_ERROR(dist::gather(world, Tensor()), "gather: the tensor is undefined");
    CHECK_ERROR(dist::gather(world, sum(weight)), "gather: the tensor is a scalar");
    CHECK_ERROR(dist::gather(world, zeros({1, 2 + world.rank()}, here())),
                "rank 1: gather of float32 [-1, 3]");
    {
      std::optional<NoGrad> no_grad;
      if (world.rank() == 1) no_grad.emplace();
      CHECK_ERROR(dist::gather(world, weight),
                  "the tensor of rank 0 requires grad, but rank 1 is under NoGrad");
    }

    dist::GradientSync sync(world.split(std::to_string(world.rank())), {{"weight", weight}});
    CHECK_ERROR(sync.backward(sum(dist::gather(world, weight).values), 1),
                "a gather on 'world', which has ranks outside the team");
  });
}

}  // namespace
}  // namespace tandem::test
