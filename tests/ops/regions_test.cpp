// Gradients that are added into a region.

#include <random>

#include "support/testing.h"

using namespace tandem;
using autograd::Backward;
using test::device;
using test::here;

namespace {

/// Some view of a tensor of any shape, which `seed` picks.
Tensor some_view(const Tensor& x, unsigned seed) {
  std::mt19937 random(seed);
  const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
  Tensor view = x;

  for (int64_t steps = below(5); steps > 0 && view.dim() > 0 && view.numel() > 0; --steps) {
    const int64_t dim = below(view.dim());
    const int64_t index = below(view.size(dim));
    const int64_t other = below(view.dim());

    switch (below(6)) {
      case 0: view = view.select(dim, index); break;
      case 1: view = view.slice(dim, index / 2, view.size(dim) - index % 2, 1 + other % 2); break;
      case 2: view = view.transpose(dim, other); break;
      case 3: view = view.reshape({view.size(dim), -1}); break;
      case 4: view = view.unsqueeze(dim); break;
      default: view = split(view, 2, dim)[index / 2]; break;
    }
  }
  return view;
}

/// How many tensors backward makes, when `step` takes each of `length` parts of a tensor.
int64_t tensors_made(int64_t length, bool is_leaf,
                     const std::function<Tensor(const Tensor&, int64_t)>& step) {
  const Tensor leaf = ones({length, length}, here()).requires_grad_();
  const Tensor x = is_leaf ? leaf : leaf * 1;

  std::vector<Tensor> parts;
  for (int64_t t = 0; t < length; ++t)
    parts.push_back(step(x, t));

  const Tensor all = stack(parts);
  const Tensor seed = ones(all.shape(), here());
  const int64_t before = memory_stats(device()).allocations;

  all.backward(seed);
  const int64_t made = memory_stats(device()).allocations - before;

  CHECK_EQUAL(leaf.grad(), ones({length, length}));
  return made;
}

}  // namespace

TEST_CASE("any mix of views sends each gradient to the element that it came from") {
  const Tensor positions = arange(48).reshape({2, 4, 3, 2});

  for (unsigned trial = 0; trial < (device().is_cpu() ? 600 : 12); ++trial) {
    INFO("trial ", trial);
    const Tensor leaf = zeros(positions.shape(), here()).requires_grad_();
    const Tensor shared = some_view(trial % 2 == 0 ? leaf : leaf * 1, trial);

    std::vector<float> expected(48);
    Tensor loss = zeros({}, here());

    for (unsigned use = 0; use <= trial % 4; ++use) {
      const unsigned seed = 1000 + 4 * trial + use;
      const Tensor sources = some_view(some_view(positions, trial), seed);
      const Tensor weights = (arange(sources.numel()) + 100 * use + 1).to(DType::float32);

      loss += sum(some_view(shared, seed) * weights.reshape(sources.shape()).to(device()));
      for (int64_t i = 0; const int64_t source : sources.to_vector<int64_t>())
        expected[source] += weights[i++].item<float>();
    }

    loss.backward();
    CHECK_EQUAL(leaf.grad(), tensor(expected).reshape(positions.shape()));
  }
}

TEST_CASE("a loop over a tensor's parts makes its gradient once") {
  const std::function<Tensor(const Tensor&, int64_t)> steps[] = {
      [](const Tensor& x, int64_t t) { return x[t]; },
      [](const Tensor& x, int64_t t) { return x.select(1, t); },
      [](const Tensor& x, int64_t t) { return x.slice(1, t, t + 1); },
      [](const Tensor& x, int64_t t) { return x.transpose(0, 1)[t]; },
      [](const Tensor& x, int64_t t) { return x.unsqueeze(0).transpose(0, 2).slice(0, 0, t + 1)[t]; },
      [](const Tensor& x, int64_t t) {
        return x.slice(0, 0, t + 1).reshape({-1, x.size(1), 1})[t];
      },
      [](const Tensor& x, int64_t t) { return x.reshape({-1}).slice(0, t, x.numel(), x.size(0)); },
      [](const Tensor& x, int64_t t) { return unbind(x)[t]; }};

  for (const bool is_leaf : {true, false}) {
    for (const auto& step : steps) {
      INFO("step ", &step - steps, is_leaf ? " on a leaf" : "");
      CHECK(tensors_made(12, is_leaf, step) == tensors_made(3, is_leaf, step));
    }
  }
}

TEST_CASE("a region is never added into a gradient that others share") {
  const Tensor a = zeros({2}, here()).requires_grad_(), b = zeros({2}, here()).requires_grad_();
  const Tensor seed = ones({2}, here());

  const Tensor early = b * 1;
  const Tensor late = a * 1;
  const Tensor first = late[0];
  (late + early + first).backward(seed);

  CHECK_EQUAL(a.grad(), tensor({3, 1}));
  CHECK_EQUAL(b.grad(), tensor({1, 1}));
  CHECK_EQUAL(seed, tensor({1, 1}));
}

TEST_CASE("a leaf's old gradient may seed one of its regions") {
  const Tensor x = tensor({1, 2}, device()).requires_grad_();
  sum(x * x).backward();

  const Tensor seed = x.grad()[0];
  x.zero_grad();
  x[1].backward(seed);
  CHECK_EQUAL(x.grad(), tensor({0, 2}));
}

TEST_CASE("regions add to an image's gradient, whose channels are last") {
  const auto function = [](const std::vector<Tensor>& x) {
    const Tensor image = x[0] * 1;
    const Tensor parts = sum(image.slice(1, 1, 3)) + sum(image.reshape({-1}).slice(0, 3, 9) * 2);
    return avg_pool2d(image, 2) + parts;
  };
  CHECK_NOTHROW(autograd::gradcheck(function, {randn({1, 3, 2, 2}, here()).requires_grad_()}));
}

TEST_CASE("regions mix with a ReLU's mask and with row-sparse gradients") {
  const Tensor x = tensor({-1, 4}, device()).requires_grad_();
  const Tensor hidden = relu(x);
  (sum(linear(hidden, ones({1, 2}, here()))) + hidden[0] + hidden[1]).backward();
  CHECK_EQUAL(x.grad(), tensor({0, 2}));

  const Tensor table = zeros({3, 1}, here()).requires_grad_();
  const Tensor first = table[0];
  sum(first + embedding(tensor<int64_t>({2}, device()), table, {.sparse = true})).backward();
  CHECK_EQUAL(table.grad().squeeze(1), tensor({1, 0, 1}));
}

TEST_CASE("a user's backward adds into boxes of its input") {
  const Tensor x = zeros({2, 3}, here()).requires_grad_();
  const auto give = [&](const Shape& start, const Tensor& gradient) {
    autograd::record("box", zeros({}, here()), {x * 1}, [&](Backward& pass) {
      pass.give_region(0, start, gradient);
      pass.give_region(0, {1, 0}, ones({1, 2}, here()));
    }).backward();
  };

  give({0, 1}, full({2, 2}, 5, {.dtype = DType::bfloat16}));
  CHECK_EQUAL(x.grad(), tensor({0, 5, 5, 1, 6, 5}).reshape({2, 3}));

  CHECK_ERROR(give({0, 2}, ones({2, 2})), "box gave a region [2, 2] at [0, 2] for input 0, which is [2, 3]");
  CHECK_ERROR(give({-1, 0}, ones({1, 1})), "at [-1, 0]");
  CHECK_ERROR(give({0}, ones({2})), "a region [2] at [0]");
}
