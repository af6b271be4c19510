// Anomaly detection, gradients of intermediates, hooks, and modules' names in errors.

#include <cmath>

#include "support/ranks.h"

using namespace tandem;
using test::device;
using test::here;

namespace {

struct Detecting {
  Detecting() { set_detect_anomaly(true); }
  ~Detecting() { set_detect_anomaly(false); }
};

struct Root : nn::Observable {
  Tensor operator()(const Tensor& x) const {
    return observed(x, [&] { return sqrt(x); });
  }
};

struct Outer : nn::Module {
  nn::Sequential& blocks = add("blocks", nn::Sequential{nn::Linear(2, 3), nn::Linear(4, 1)});
  Root& root = add("root", Root());

  Outer() { to(device()); }
};

Tensor leaf_with(std::initializer_list<float> values) {
  return tensor(values, device()).requires_grad_();
}

}  // namespace

TEST_CASE("an error names the innermost module in which it arose, and only there") {
  const Outer model;
  CHECK_ERROR(model.blocks(ones({1, 2}, here())), "weight [1, 4] expects 4 (in module 'blocks.1')");
  CHECK_ERROR(model.root(arange(2, device())), "(in module 'root')");
  CHECK_FALSE(test::contains(test::error_of([] { sqrt(arange(2)); }), "module"));
}

TEST_CASE("anomaly detection names the first op to give a NaN, forward or backward") {
  const Outer model;
  const Detecting detecting;

  CHECK_ERROR(exp(log(leaf_with({1, -1}))), "anomaly: log gave NaN in its result [2]");
  CHECK_ERROR(model.root(-ones({1}, here())), "sqrt gave NaN in its result [1] (in module 'root')");
  CHECK_ERROR(exp(leaf_with({NAN})), "exp was given NaN in its input 0, the tensor [1]");

  const Tensor x = leaf_with({0, 1});
  CHECK_ERROR(sum(model.root(2 * x) * 0).backward(),
              "the backward of sqrt (in module 'root') gave NaN in the gradient of its input 0");
  CHECK_ERROR(sum(sqrt(x) * 0).backward(), "the backward of sqrt gave NaN");
}

TEST_CASE("it passes over a NaN that an op discards") {
  const Detecting detecting;
  const Tensor x = leaf_with({0, INFINITY});

  CHECK(binary_cross_entropy_with_logits(x, ones({2}, here()), {.reduction = Reduction::none})[1].item() ==
        0);
  sum(pow(x.slice(0, 0, 1), x.slice(0, 0, 1))).backward();
  CHECK_EQUAL(x.grad(), zeros({2}));
}

TEST_CASE("it also sees a step that has been captured") {
  dist::CapturedStep step(device(), [](const Tensor& x) { return log(x); });
  const Tensor x = -ones({1}, here());
  for (int i = 0; i < 3; ++i)
    CHECK(std::isnan(step(x).item()));

  const Detecting detecting;
  for (int i = 0; i < 3; ++i)
    CHECK_ERROR(step(x), "log gave NaN");
}

TEST_CASE("retain_grad keeps an intermediate's gradient, before the mask of a ReLU and through views") {
  const Tensor x = leaf_with({-1, 2});
  const Tensor hidden = relu(x), view = hidden.unsqueeze(0);
  CHECK_ERROR(hidden.grad(), "retain_grad");

  autograd::retain_grad(hidden);
  autograd::retain_grad(view);
  (sum(linear(hidden, full({1, 2}, 3, here()))) + view[0][1]).backward();

  CHECK_EQUAL(hidden.grad(), tensor({3, 4}));
  CHECK_EQUAL(view.grad(), tensor({0, 1}).unsqueeze(0));
  CHECK_EQUAL(x.grad(), tensor({0, 4}));

  Tensor changed = x * 2;
  autograd::retain_grad(changed);
  sum(changed *= 3).backward();
  CHECK_EQUAL(changed.grad(), ones({2}));
  CHECK_ERROR(autograd::retain_grad(ones({1})), "does not require grad");
}

TEST_CASE("a hook sees a whole gradient once, and may replace it without touching others") {
  const Tensor a = leaf_with({1}), b = leaf_with({1});
  const Tensor hidden = a * 2;

  std::vector<double> seen;
  autograd::register_hook(hidden, [&](const Tensor& grad) { seen.push_back(grad.item()); });
  autograd::register_hook(hidden, [](const Tensor& grad) { return grad * 10; });
  (hidden + hidden + b).backward();

  CHECK(seen == std::vector<double>{2});
  CHECK_EQUAL(cat({a.grad(), b.grad()}), tensor({40, 1}));

  const Tensor other = a * 2;
  autograd::register_hook(other, [](const Tensor& grad) { return sum(grad); });
  CHECK_ERROR(other.backward(), "turned the gradient [1]");
}

TEST_CASE("a leaf's hook sees each pass's own gradient, until it is removed") {
  const Tensor weight = leaf_with({1, 1});
  const HookHandle handle = autograd::register_hook(weight, [](const Tensor& grad) { return grad * grad; });
  const auto backward = [&] {
    (sum(weight) + weight[0] + sum(linear(weight, ones({1, 2}, here())))).backward();
  };

  backward();
  backward();
  CHECK_EQUAL(weight.grad(), tensor({18, 8}));

  handle.remove();
  backward();
  CHECK_EQUAL(weight.grad(), tensor({21, 10}));

  const nn::Embedding sparse(3, 2, {.sparse = true});
  CHECK_ERROR(autograd::register_hook(sparse.weight, [](const Tensor&) {}), "row-sparse");
}

TEST_CASE("under gradient sync, hooks see the gradient of the loss as it was given") {
  test::on_ranks(2, [](const dist::Group& world) {
    nn::Linear layer(1, 1);
    layer.to(device());
    dist::GradientSync sync(world, layer.parameters());
    autograd::register_hook(layer.bias, [](const Tensor& grad) { return clamp(grad, -2, 2); });

    const int64_t rows = 4 + 4 * world.rank();
    const Tensor x = ones({rows, 1}, here());
    const auto check_bias_got = [&](double expected) {
      CHECK_CLOSE(layer.bias.grad(), full({1}, expected), 1e-6);
      layer.zero_grad();
    };

    const Tensor y = layer(x);
    autograd::retain_grad(y);
    sync.backward(mean(y), rows);
    CHECK_CLOSE(y.grad(), full({rows, 1}, 1.0 / rows), 1e-6);
    check_bias_got(1);

    sync.accumulate(mean(layer(x)), full({}, rows, here()));
    sync.backward(5 * mean(layer(x)), rows);
    check_bias_got((1 + 2) / 2.0);

    sync.backward({{mean(layer(x)), rows}, {3 * mean(layer(x)), 2}});
    check_bias_got(1 + 2);
  });
}

TEST_CASE("forward hooks see and replace an output, and captured steps follow them") {
  Outer model;
  dist::CapturedStep step(device(), [&](const Tensor& x) { return model.root(x); });

  const auto check_gives = [&](double expected) {
    for (int i = 0; i < 3; ++i)
      CHECK(step(full({}, 9, here())).item() == expected);
  };
  check_gives(3);

  const HookHandle handle =
      model.root.register_forward_hook([](const Tensor& in, const Tensor& out) { return in + out; });
  check_gives(12);

  handle.remove();
  check_gives(3);

  Shape seen;
  model.blocks.at<nn::Observable>(0).register_forward_hook(
      [&](const Tensor&, const Tensor& out) { seen = out.shape(); });
  model.blocks[0](ones({5, 2}, here()));
  CHECK(seen == Shape{5, 3});
}
