// Bags by offsets, against the same sums from `embedding`.

#include <cmath>

#include "support/testing.h"

using namespace tandem;
using namespace tandem::test;

namespace {

constexpr int64_t bag_rows = 23;

Tensor integers_here(std::initializer_list<int64_t> values) {
  return tensor<int64_t>(values, device());
}

/// Empty ones at both ends and in the middle, and one that is longer than a warp's step.
Bags uneven_bags(DType dtype = DType::int64) {
  return {Generator(1).integers({150}, 0, bag_rows).to(dtype).to(device()),
          integers_here({0, 0, 1, 4, 4, 13, 143, 150}).to(dtype)};
}

Tensor pooled_by_parts(const Bags& bags, const Tensor& table, const EmbeddingBagOptions& options) {
  std::vector<int64_t> bounds = bags.offsets.to_vector<int64_t>();
  bounds.push_back(bags.ids.numel());

  const Tensor counts = (bags.ids != options.padding_id.value_or(-1)).to(DType::float32).unsqueeze(1);
  const Tensor rows =
      embedding(bags.ids, table) * counts * (bags.weights.defined() ? bags.weights.unsqueeze(1) : counts);
  std::vector<Tensor> pooled;

  for (size_t bag = 0; bag + 1 < bounds.size(); ++bag) {
    const auto sum_of = [&](const Tensor& x) { return sum(x.slice(0, bounds[bag], bounds[bag + 1]), {0}); };
    pooled.push_back(options.mode == Pooling::sum ? sum_of(rows) : sum_of(rows) / maximum(sum_of(counts), 1));
  }
  return stack(pooled);
}

/// The result, the table's gradient, and the weights' if there are any.
std::vector<Tensor> pooling_outcome(Bags bags, int64_t width, const EmbeddingBagOptions& options,
                                    bool by_parts = false) {
  const Tensor table = Generator(2).normal({bag_rows, width}).to(device()).requires_grad_();
  if (bags.weights.defined()) bags.weights = bags.weights.clone().requires_grad_();

  const Tensor pooled =
      by_parts ? pooled_by_parts(bags, table, options) : embedding_bag(bags, table, options);
  pooled.backward(Generator(3).normal(pooled.shape()).to(device()));

  std::vector<Tensor> all = {pooled.detach(), table.grad()};
  if (bags.weights.defined()) all.push_back(bags.weights.grad());
  return all;
}

void check_pooling(const Bags& bags, int64_t width, const EmbeddingBagOptions& options) {
  const std::vector<Tensor> actual = pooling_outcome(bags, width, options);
  const std::vector<Tensor> expected = pooling_outcome(bags, width, options, /*by_parts=*/true);

  for (size_t i = 0; i < expected.size(); ++i) {
    CAPTURE(i);
    CHECK_CLOSE(actual[i], expected[i], 2e-5);
  }
}

}  // namespace

TEST_CASE("bags by offsets give the means and sums of their rows") {
  const Tensor table = arange(10, device()).to(DType::float32).unsqueeze(1);
  const Tensor ids = integers_here({1, 2, 4, 5, 4, 3, 2, 9}), offsets = integers_here({0, 4});

  CHECK_EQUAL(embedding_bag({ids, offsets}, table), tensor({3, 4.5}).unsqueeze(1));
  CHECK_EQUAL(embedding_bag({ids, offsets}, table, {Pooling::sum, 2}), tensor({10, 16}).unsqueeze(1));

  nn::EmbeddingBag layer(10, 1);
  layer.load_state_dict({{{"weight", table}}});
  layer.to(device());
  CHECK_EQUAL(layer({ids, offsets}), tensor({3, 4.5}).unsqueeze(1));
}

TEST_CASE("bags of any length have the values and gradients of their parts") {
  for (const int64_t width : {1, 8, 133}) {
    CAPTURE(width);
    Bags bags = uneven_bags(width == 8 ? DType::int32 : DType::int64);

    check_pooling(bags, width, {.padding_id = 3, .sparse = true});
    check_pooling(bags, width, {.mode = Pooling::sum});

    bags.weights = Generator(4).normal({150}).to(device());
    check_pooling(bags, width, {.mode = Pooling::sum, .padding_id = 3, .sparse = width != 8});
  }
}

TEST_CASE("the weight of padding counts for nothing, even if it is not finite") {
  const Bags bags = {integers_here({1, 0, 2}), integers_here({0}), tensor({1, NAN, 1}, device())};
  CHECK_EQUAL(embedding_bag(bags, ones({3, 1}, here()), {Pooling::sum, 0}), full({1, 1}, 2));
}

TEST_CASE("bags of one length take weights too") {
  const Tensor ids = Generator(1).integers({4, 5}, 0, bag_rows).to(device());
  const Tensor weights = Generator(4).normal({4, 5}).to(device());

  const std::vector<Tensor> square = pooling_outcome({ids, {}, weights}, 6, {Pooling::sum});
  const std::vector<Tensor> flat =
      pooling_outcome({ids.reshape({20}), 5 * arange(4, device()), weights.reshape({20})}, 6, {Pooling::sum});

  CHECK_EQUAL(square[0], flat[0]);
  CHECK_EQUAL(square[1], flat[1]);
  CHECK_EQUAL(square[2], flat[2].reshape({4, 5}));
}

TEST_CASE("the room after the last bag changes no bit, and its rows get no gradient") {
  const Bags bags = uneven_bags();
  const Bags roomy = {pad(bags.ids, {0, 900}), bags.offsets, {}, integers_here({150})};

  const std::vector<Tensor> exact = pooling_outcome(bags, 12, {.sparse = true});
  const std::vector<Tensor> with_room = pooling_outcome(roomy, 12, {.sparse = true});
  CHECK_EQUAL(with_room[0], exact[0]);
  CHECK_EQUAL(with_room[1], exact[1]);

  const Tensor table = ones({3, 2}, here()).requires_grad_();
  sum(embedding_bag({integers_here({2, 0, 0}), integers_here({0}), {}, integers_here({1})}, table,
                    {.sparse = true}))
      .backward();
  CHECK(sum(autograd::sparse_grad(table).ids >= 0).item() == 1);
}

TEST_CASE("many tables pool their bags in one call, and there may be no bags or no ids") {
  const Tensor none = integers_here({});
  std::vector<Bags> bags(9, uneven_bags());
  bags.push_back({none, none});
  bags.push_back({none, integers_here({0, 0})});
  bags.push_back({integers_here({1, 2}).unsqueeze(0)});

  std::vector<Tensor> tables;
  while (tables.size() < bags.size()) {
    tables.push_back(
        Generator(tables.size()).normal({bag_rows, 1 + std::ssize(tables)}).to(device()).requires_grad_());
  }

  const std::vector<Tensor> pooled = embedding_bag(bags, tables, {.sparse = true});
  for (size_t i = 0; i < bags.size(); ++i) {
    CHECK_EQUAL(pooled[i], embedding_bag(bags[i], tables[i]));
  }
  const std::vector<Tensor> square = {bags.back().ids};
  CHECK_EQUAL(embedding_bag({square.begin(), square.end()}, std::vector{tables.back()})[0], pooled.back());
  CHECK(pooled[9].shape() == Shape{0, 10});
  CHECK_EQUAL(pooled[10], zeros({2, 11}));

  (sum(pooled[9]) + sum(pooled[10]) + sum(pooled[0])).backward();
  CHECK_CLOSE(sum(tables[0].grad()), full({}, 5), 1e-5);
  CHECK_EQUAL(tables[10].grad(), zeros({bag_rows, 11}));
}

TEST_CASE("bad bags are errors") {
  const Tensor table = ones({5, 2}, here()), ids = integers_here({1, 2, 3});
  const auto pool = [&](const Bags& bags) { embedding_bag(bags, table).to_vector(); };

  CHECK_ERROR(pool({ids, integers_here({1, 2})}), "the offset 1 is out of order");
  CHECK_ERROR(pool({ids, integers_here({0, 2, 1})}), "the offset 1 is out of order");
  CHECK_ERROR(pool({ids, integers_here({0, 7})}), "the offset 7 is out of order");
  CHECK_ERROR(pool({ids, integers_here({0}), {}, integers_here({4})}), "stay within the 3 ids");
  CHECK_ERROR(pool({integers_here({1, -1}), integers_here({0})}), "id -1 is out of range");

  CHECK_ERROR(pool({ids.unsqueeze(0), integers_here({0})}), "are not [slots] and [bags]");
  CHECK_ERROR(pool({ids, integers_here({0}), ones({2}, here())}), "weights [2] for ids [3]");
  CHECK_ERROR(pool({ids, integers_here({0}), ones({3}, here())}), "weights need {.mode = Pooling::sum}");
  CHECK_ERROR(pool({ids, zeros({1}, here())}), "offsets");
}
