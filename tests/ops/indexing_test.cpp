// What indexing, sorting and sampling promise beyond PyTorch's values.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "support/testing.h"

using namespace tandem;
using test::device;
using test::here;

namespace {

Tensor positions(std::initializer_list<int64_t> values) {
  return tensor<int64_t>(values, device());
}

/// Its share of the draws from each of the `classes`.
Tensor frequencies(const Tensor& draws, int64_t classes) {
  return mean(one_hot(draws.reshape({-1}), classes).to(DType::float32), {0});
}

}  // namespace

TEST_CASE("an index out of range is an error that names the op, the index and the size") {
  const Tensor x = ones({3}, here());

  for (const int64_t bad : {int64_t{3}, int64_t{-1}, int64_t{1} << 40}) {
    const Tensor index = positions({0, bad, 1});
    const std::string rest = ": index " + std::to_string(bad) + " is out of range for a size of 3";

    CHECK_ERROR(gather(x, 0, index).to_vector(), "gather" + rest);
    CHECK_ERROR(scatter(x, 0, index, 2).to_vector(), "scatter" + rest);
    CHECK_ERROR(scatter_add(x, 0, index, x).to_vector(), "scatter_add" + rest);
    CHECK_ERROR(index_select(x, 0, index).to_vector(), "index_select" + rest);
    CHECK_ERROR(index_add(x, 0, index, x).to_vector(), "index_add" + rest);
    CHECK_ERROR(one_hot(index, 3).to_vector(), "one_hot" + rest);
    CHECK_ERROR(nll_loss(ones({3, 3}, here()), index).item(), "nll_loss" + rest);
    CHECK_ERROR(cross_entropy(ones({3, 3}, here()), index, {.weight = x}).item(), "cross_entropy" + rest);
  }
  CHECK_ERROR(index_select(ones({0}, here()), 0, positions({0})).to_vector(), "out of range for a size of 0");
  CHECK_EQUAL(gather(x, 0, positions({2})), ones({1}));
}

TEST_CASE("no parameter is updated after a bad index") {
  const Tensor weight = ones({3}, here()).requires_grad_();
  optim::SGD sgd({{"weight", weight}}, {.lr = 1});
  const Tensor index = positions({0, 3});

  const auto step = [&] {
    sum(gather(weight, 0, index)).backward();
    sgd.step();
    synchronize(device());
  };
  CHECK_ERROR(step(), "index 3");
  CHECK_EQUAL(weight, ones({3}));
}

TEST_CASE("the terms of a repeated index are summed in their order") {
  Generator generator(1);
  const Tensor index = generator.integers({700}, 0, 5);
  const Tensor terms = generator.normal({700}) * exp(5 * generator.normal({700}));

  std::vector<float> sums(5);
  for (int64_t i = 0; i < 700; ++i)
    sums[index[i].item<int64_t>()] += terms[i].item<float>();

  const Tensor start = zeros({5}, here()).requires_grad_();
  CHECK_EQUAL(scatter_add(start, 0, index.to(device()), terms.to(device())), tensor(sums));
  CHECK_EQUAL(index_add(start, 0, index.to(device()), terms.to(device())), tensor(sums));

  gather(start, 0, index.to(device())).backward(terms.to(device()));
  CHECK_EQUAL(start.grad(), tensor(sums));
}

TEST_CASE("scatter keeps the last of a repeated index, in any dtype") {
  for (const DType dtype : {DType::float32, DType::bfloat16, DType::int64, DType::int32, DType::uint8}) {
    const Tensor values = positions({1, 2, 3, 4}).to(dtype);
    CHECK_EQUAL(scatter(zeros({3}, here(dtype)), 0, positions({2, 0, 2, 0}), values), tensor({4, 0, 3}));
  }
}

TEST_CASE("sort and cumsum hold at any length, along any dimension") {
  Generator generator(2);

  for (const int64_t length : {1, 63, 64, 65, 128, 129, 300, 2100}) {
    for (const DType dtype : {DType::float32, DType::int32, DType::int64}) {
      INFO(length, " of ", to_string(dtype));
      const Tensor x = generator.integers({2, length, length < 1000 ? 3 : 1}, -20, 20).to(dtype);
      const std::vector<int64_t> last_column = x[1].select(1, -1).to_vector<int64_t>();

      std::vector<int64_t> order(length), sums(length);
      std::iota(order.begin(), order.end(), 0);
      std::ranges::stable_sort(order, [&](int64_t a, int64_t b) { return last_column[a] > last_column[b]; });
      std::partial_sum(last_column.begin(), last_column.end(), sums.begin());

      const int64_t k = (length + 9) / 10;
      CHECK_EQUAL(sort(x.to(device()), 1, true).indices[1].select(1, -1), tensor(order));
      CHECK_EQUAL(topk(x.to(device()), k, 1).indices[1].select(1, -1), tensor(order).slice(0, 0, k));
      CHECK_EQUAL(cumsum(x.to(device()), 1)[1].select(1, -1), tensor(sums));
    }
  }
}

TEST_CASE("tril and triu take a diagonal far outside the matrix") {
  const Tensor x = ones({2, 3}, here());

  CHECK_EQUAL(tril(x, INT64_MAX) + triu(x, INT64_MIN), 2 * x);
  CHECK_EQUAL(tril(x, INT64_MIN) + triu(x, INT64_MAX), zeros({2, 3}));
}

TEST_CASE("shapes and dtypes that do not fit an index are refused") {
  const Tensor x = ones({2, 3}, here());
  const Tensor index = zeros({3, 1}, here(DType::int64));

  CHECK_ERROR(gather(x, 1, index), "indices [3, 1] do not fit within tensor [2, 3]");
  CHECK_ERROR(gather(x, 1, positions({0})), "must have rank 2");
  CHECK_ERROR(gather(x, 0, x), "are float32, not int64 or int32");
  CHECK_ERROR(scatter_add(x, 0, index, x), "indices [3, 1] do not fit within tensor [2, 3]");
  CHECK_ERROR(scatter_add(x, 0, index, index), "convert one with to()");
  CHECK_ERROR(index_add(x, 1, positions({0}), x), "need a source [2, 1], not [2, 3]");
  CHECK_ERROR(masked_fill(x[0], x > 0, 1), "[2, 3] does not broadcast to tensor [3]");
  CHECK_ERROR(pad(x, {1}), "is not a pair");
  CHECK_ERROR(pad(x, {-2, -2}), "crops more than there is");
  CHECK_ERROR(pad(x, {3, 0}, {.mode = PadMode::reflect}), "too short to give 3");
  CHECK_ERROR(repeat(x, {2}), "is not a count for each dimension");
  CHECK_ERROR(topk(x, 4), "k is 4");
  CHECK_ERROR(cross_entropy(ones({3, 2, 1}, here()), index), "give {.dim = 1}");
  CHECK_ERROR(cross_entropy(ones({1, 2, 3, 3}, here()), ones({1, 2, 3, 3}, here())),
              "or last; give {.dim = 1}");
  CHECK_ERROR(cross_entropy(ones({1, 2, 2, 2}, here()), zeros({1, 2, 2}, here(DType::int64))), "or last");
  CHECK_ERROR(interpolate(x.unsqueeze(0), {.size = {2, 2}}), "cannot be resized to [2, 2]");
  CHECK_ERROR(conv_transpose2d(ones({1, 2, 1, 1}, here()), ones({3, 1, 1, 1}, here())), "has 2 channels");
}

TEST_CASE("integer arithmetic refuses what it cannot do exactly") {
  const Tensor x = positions({INT64_MIN, 5});

  CHECK_EQUAL(floor_divide(x, -1), positions({INT64_MIN, -5}));
  CHECK_ERROR(x % 0, "cannot be divided by 0");
  CHECK_ERROR((x % positions({1, 0})).to_vector(), "the divisor is 0 at position 1");
  CHECK_ERROR(x / 2, "floor_divide");
  CHECK_ERROR(ones({1}, here()) << 1, "not bool or an integer");
}

TEST_CASE("a plain integer keeps all its 64 bits") {
  for (const int64_t number :
       {INT64_MAX, INT64_MIN + 1, int64_t{6364136223846793005}, -(int64_t{1} << 53) - 1}) {
    const Tensor one = positions({1}), exact = positions({number});
    Tensor total = positions({0});

    CHECK_EQUAL(one * number, exact);
    CHECK_EQUAL(total += number, exact);
    CHECK_EQUAL(number & -one, exact);
    CHECK_EQUAL(exact % number, positions({0}));
    CHECK_EQUAL(scatter(one, 0, one - 1, number), exact);
    CHECK_EQUAL(cat({exact == number, (exact ^ 1) == number}), tensor<bool>({true, false}));
    CHECK_EQUAL(ones({1}, here()) * number, tensor({static_cast<float>(number)}));
  }
}

TEST_CASE("SiLU, GELU's tanh form and RMSNorm have their limits, and losses of nothing are 0") {
  const Tensor x = tensor({-INFINITY, -1e30, 1e30, INFINITY}, device());

  for (Tensor (*activation)(const Tensor&) : {silu, gelu_tanh}) {
    const Tensor leaf = x.clone().requires_grad_();
    activation(leaf).backward(ones({4}, here()));
    CHECK_EQUAL(activation(x), relu(x));
    CHECK_EQUAL(leaf.grad(), tensor({0, 0, 1, 1}));
  }
  CHECK_CLOSE(rms_norm(tensor({3e30, 3e30}, device())), ones({2}), 1e-6);
  CHECK_EQUAL(amin(x.to(DType::bfloat16)), x[0]);

  const Tensor masked = tensor({0, -INFINITY}, device()).unsqueeze(0);
  const Tensor certain = tensor({1, 0}, device()).unsqueeze(0);
  CHECK(cross_entropy(masked, certain).item() == 0);
  CHECK(kl_div(masked, certain).item() == 0);
  CHECK(nll_loss(masked, positions({1}), {.ignore_index = 1}).item() == 0);

  const Tensor none = ones({0, 2}, here());
  for (const Tensor& loss : {l1_loss(none, none), smooth_l1_loss(none, none), kl_div(none, none),
                             cross_entropy(none, none), nll_loss(none, positions({}))})
    CHECK(loss.item() == 0);
}

TEST_CASE("multinomial draws in proportion to the weights") {
  const Tensor weights = tensor({0, 1, 0, 3, 4, 0}, device());
  Generator generator(3, device());

  const Tensor replaced = frequencies(multinomial(weights, 2000, true, &generator), 6);
  const Tensor single = frequencies(multinomial(weights.expand({2000, 6}), 1, false, &generator), 6);

  for (const Tensor& shares : {replaced, single}) {
    CHECK_CLOSE(shares, weights / 8, 0.03);
    CHECK_EQUAL(shares > 0, weights > 0);
  }
  CHECK_EQUAL(sort(multinomial(weights.expand({9, 6}), 3)).values, positions({1, 3, 4}).expand({9, 3}));
  CHECK_EQUAL(multinomial(ones({1}, here()), 2, true), positions({0, 0}));
}

TEST_CASE("multinomial refuses weights that it cannot draw from") {
  for (const float bad : {-1.f, NAN, INFINITY}) {
    for (const bool replacement : {false, true})
      CHECK_ERROR(multinomial(tensor({1, 1, 1, bad}, device()).reshape({2, 2}), 1, replacement).to_vector(),
                  "in row 1");
  }
  CHECK_ERROR(multinomial(zeros({3}, here()), 1, true).to_vector(), "too few are positive");
  CHECK_ERROR(multinomial(tensor({1, 0}, device()), 2).to_vector(), "too few are positive");
  CHECK_ERROR(multinomial(ones({2}, here()), 3), "cannot draw 3 of 2 classes without replacement");
}

TEST_CASE("a seed gives one permutation on any device, and each replay draws another") {
  Generator own(4, device()), on_host(4);
  const Tensor order = randperm(100, device(), &own);
  CHECK_EQUAL(order, randperm(100, Device::cpu(), &on_host));
  CHECK_EQUAL(sort(order).values, arange(100));

  dist::CapturedStep draw(device(), [](const Tensor& x) {
    return std::vector{randperm(50, device()), multinomial(x, 50, true), multinomial(x, 50), randn_like(x)};
  });
  const Tensor x = ones({50}, here());
  draw(x);

  std::vector<Tensor> first = draw(x);
  for (Tensor& values : first)
    values = values.clone();

  const std::vector<Tensor> second = draw(x);
  for (size_t i = 0; i < first.size(); ++i)
    CHECK(sum(first[i] != second[i]).item() > 40);
}
