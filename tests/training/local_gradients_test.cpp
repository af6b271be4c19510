// Tensors that require grad, and that the GradientSync was not given.

#include <cmath>

#include "two_teams.h"

namespace tandem::test {
namespace {

struct Outsider {
  Outsider(const dist::Group& world, bool with_table)
      : sync(world, {{"weight", weight}, {"table", with_table ? table.weight : parameter()}}) {}

  static nn::Embedding table_here() {
    nn::Embedding table(3, 1, {.sparse = true});
    table.to(device());
    return table;
  }

  Tensor loss(double slope) const { return sum(own * slope) + sum(weight); }

  Tensor own = parameter({1});
  Tensor weight = parameter({1});
  nn::Embedding table = table_here();
  dist::GradientSync sync;
};

/// A team with a table weights its passes by shares, and one without by counts.
void for_each_weighting(const std::function<void(Outsider&, double rank)>& check) {
  const auto on = [&](const dist::Group& world) {
    for (const bool with_table : {false, true}) {
      Outsider outsider(world, with_table);
      check(outsider, world.rank());
    }
  };

  on(dist::Group(device()));
  on_ranks(2, on);
}

TEST_CASE("a tensor outside the sync gets the gradient of its rank's loss") {
  for_each_weighting([](Outsider& job, double rank) {
    job.sync.backward(job.loss(1 + rank), 49 + 79 * rank);
    CHECK(job.own.grad().item() == 1 + rank);

    // What it holds stays as it is.
    job.sync.backward(job.loss(4), full({}, 6 + rank, here()));
    CHECK_CLOSE(job.own.grad(), full({1}, 5 + rank), 1e-6);

    job.sync.backward(job.loss(NAN), zeros({}, here()));
    CHECK_CLOSE(job.own.grad(), full({1}, 5 + rank), 1e-6);
  });
}

TEST_CASE("over micro-batches, it gets that of their mean") {
  for_each_weighting([](Outsider& job, double rank) {
    sum(job.own * 100).backward();

    job.sync.accumulate(job.loss(8), 3);
    CHECK(job.own.grad().item() == 108);

    job.sync.accumulate(sum(job.weight), 4);
    job.sync.backward(job.loss(16), 1 + 4 * rank);
    CHECK_CLOSE(job.own.grad(), full({1}, 100 + (24 + 16 * (1 + 4 * rank)) / (8 + 4 * rank)), 1e-6);
  });
}

TEST_CASE("with several losses, it gets that of their sum") {
  for_each_weighting([](Outsider& job, double rank) {
    job.sync.backward({{job.loss(1), 1 + 6 * rank}, {job.loss(10), 5 - 2 * rank}});
    CHECK_CLOSE(job.own.grad(), tensor({11}), 1e-6);

    job.own.zero_grad();
    job.sync.accumulate({{job.loss(1), 1}, {job.loss(10), 2}});
    job.sync.backward({{sum(job.weight), 3}, {sum(job.weight), 3}});
    CHECK_CLOSE(job.own.grad(), tensor({0.25 + 4}), 1e-6);
  });
}

TEST_CASE("so do inputs of any dtype, tables, and another sync's parameters") {
  on_ranks(2, [](const dist::Group& world) {
    const Tensor input = ones({1}, here(DType::bfloat16)).requires_grad_();
    const nn::Embedding table = Outsider::table_here();
    Outsider job(world, false), other(world, false);

    const Tensor rows = table(tensor<int64_t>({2, 2}, device()));
    job.sync.backward(job.loss(1) + sum(input * 3) + sum(rows) + sum(other.weight * 5), 128);

    CHECK(input.grad().item() == 3);
    CHECK(autograd::sparse_grad(table.weight).defined());
    CHECK_EQUAL(table.weight.grad().squeeze(1), tensor({0, 0, 2}));
    CHECK(other.weight.grad().item() == 5);
  });
}

TEST_CASE("so does a tensor of a pipeline's stage") {
  on_ranks(2, [](const dist::Group& world) {
    dist::Pipeline pipeline(world, {.stages = 2, .micro_batches = 3});
    const Tensor own = parameter({1});
    const Tensor weight = parameter({1});
    dist::GradientSync sync = pipeline.gradient_sync({{"weight", weight}});

    const Tensor rows = arange(7, device()).to(DType::float32);
    pipeline.backward(sync,
                      {.forward = [&](const Tensor& x) { return x * own * weight; },
                       .loss = [](const Tensor& output, const Tensor&) { return mean(output); }},
                      rows, rows);

    CHECK_CLOSE(own.grad(), tensor({3}), 1e-6);
    CHECK_CLOSE(weight.grad(), tensor({3}), 1e-6);
  });
}

}  // namespace
}  // namespace tandem::test
