#include <array>
#include <cmath>
#include <cstdio>

#include "leaf.h"

using namespace tandem;
using autograd::Backward;
using autograd::gradcheck;
using test::device;
using test::here;
using test::leaf;

namespace {

using In = const std::vector<Tensor>&;

/// `offset + x`, whose backward multiplies by `factor`.
Tensor shift(const Tensor& x, const Tensor& factor, double offset = 0) {
  return autograd::record("shift", x.detach() + offset, {x},
                          [factor](Backward& pass) { pass.give(0, pass.grad() * factor); });
}

}  // namespace

TEST_CASE("gradcheck names the input, the element and both values") {
  const Tensor wrong = tensor({1, 1, 1.01, 1}, device()).reshape({2, 2});
  const auto function = [&](In x) { return x[0] + shift(x[1], wrong); };
  const std::string message = test::error_of([&] {
    gradcheck(function, {leaf({1}), zeros({2, 2}, here()).requires_grad_()});
  });

  double claimed = 0, measured = 0;
  const char* format = "gradcheck: the gradient of input 1 at [1, 0] is %lf by backward, but %lf by finite";
  REQUIRE_MESSAGE(std::sscanf(message.c_str(), format, &claimed, &measured) == 2, message);
  CHECK(claimed / measured == doctest::Approx(1.01).epsilon(1e-4));
}

TEST_CASE("gradcheck finds a gradient that is missing, NaN or in the wrong place") {
  const Tensor x = leaf({1, 2, 3, 4}).detach().reshape({2, 2}).requires_grad_();
  const auto transposes = [](In x) {
    return autograd::record("copy", x[0], {x[0]},
                            [](Backward& pass) { pass.give(0, pass.grad().transpose()); });
  };

  CHECK_ERROR(gradcheck([](In x) { return x[0].detach(); }, {x}), "at [0, 0] is 0 by backward");
  CHECK_ERROR(gradcheck([](In x) { return shift(x[0], full({}, NAN, here())); }, {x}), "nan by backward");
  CHECK_ERROR(gradcheck(transposes, {x}), "at [0, 1]");
}

TEST_CASE("gradcheck tries each output alone, and all together") {
  const auto with = [](void (*backward)(Backward&)) {
    const auto function = [=](In x) {
      return autograd::record("fork", std::array{x[0], argmax(x[0]), x[0]}, {x[0]}, backward);
    };
    gradcheck(function, {leaf({1, 2})});
  };

  CHECK_NOTHROW(with([](Backward& pass) { pass.give(0, pass.grad(0) + pass.grad(2)); }));
  CHECK_ERROR(with([](Backward& pass) { pass.give(0, pass.grad(0)); }), "through output 2");
  CHECK_ERROR(with([](Backward& pass) { pass.give(0, pass.grad(pass.has_grad(0) ? 0 : 2)); }),
              "through all outputs");
}

TEST_CASE("gradcheck finds its step near a kink, on a steep curve, and for large numbers") {
  const auto rectify = [](In x) { return relu(x[0]); };
  const Tensor near_kink = leaf({0.001, -0.001});

  CHECK_NOTHROW(gradcheck(rectify, {near_kink}));
  CHECK_ERROR(gradcheck(rectify, {near_kink}, {.eps = 0.01}), "by finite differences");

  CHECK_NOTHROW(gradcheck([](In x) { return log(x[0]); }, {leaf({0.02, 1e6})}));
  CHECK_NOTHROW(gradcheck([](In x) { return x[0] * 0.37 + 3000; }, {leaf({0.3, -1.7})}));
  CHECK_ERROR(gradcheck([](In x) { return shift(x[0], zeros({}, here()), 3000); }, {leaf({0.3})}),
              "is 0 by backward");
}

TEST_CASE("gradcheck leaves its inputs, their gradients and the random numbers alone") {
  const Tensor x = leaf({1, 2});
  sum(x).backward();
  const Tensor pending = sum(x * x);

  manual_seed(3);
  const Tensor next = rand({2});
  manual_seed(3);

  gradcheck([](In x) { return embedding(x[1], exp(x[0]).unsqueeze(1)); }, {x, arange(2, device())});
  CHECK_EQUAL(rand({2}), next);

  pending.backward();
  CHECK_EQUAL(x.grad(), tensor({3, 5}));
}

TEST_CASE("gradcheck keeps an input's strides") {
  const Tensor x = randn({3, 4}, here()).slice(1, 0, 4, 2).transpose().requires_grad_();

  gradcheck(
      [&](In copies) {
        CHECK(copies[0].strides() == x.strides());
        return sum(copies[0] * copies[0]);
      },
      {x});
}

TEST_CASE("gradcheck refuses a check that could show nothing") {
  const Tensor x = leaf({1, 2});
  const auto twice = [](In x) { return x[0] * 2; };

  CHECK_ERROR(gradcheck(twice, {x.detach()}), "no input requires grad");
  CHECK_ERROR(gradcheck(twice, {x.to(DType::bfloat16)}), "is bfloat16, but finite differences need float32");
  CHECK_ERROR(gradcheck(twice, {x}, {.eps = 0}), "eps must be positive");
  CHECK_ERROR(gradcheck([](In x) { return x[0].to(DType::bfloat16); }, {x}), "output 0 is bfloat16");
  CHECK_ERROR(gradcheck([](In x) { return argmax(x[0]); }, {x}), "no floating output");
  CHECK_ERROR(gradcheck([&](In) { return x * 2; }, {x}), "the function must use its arguments");
  CHECK_ERROR(gradcheck([](In x) { return x[0] * rand({2}, here()); }, {x}), "different results");
}

TEST_CASE("gradcheck tells right from wrong where all gradients are far below atol") {
  const auto scaled_by = [](double factor) {
    return [=](const std::vector<Tensor>& x) {
      const Tensor y = 1e-3 * mean(x[0].detach() * x[0].detach());
      return autograd::record("tiny", y, {x[0]}, [=, x = autograd::Saved(x[0])](autograd::Backward& pass) {
        pass.give(0, pass.grad() * *x * (factor * 2e-3 / 16));
      });
    };
  };
  const Tensor x = rand({16}, test::here()).requires_grad_();

  CHECK_NOTHROW(autograd::gradcheck(scaled_by(1), {x}));
  CHECK_ERROR(autograd::gradcheck(scaled_by(-1), {x}), "by finite differences");
  CHECK_ERROR(autograd::gradcheck(scaled_by(0), {x}), "by finite differences");
}

TEST_CASE("gradcheck leaves alone the parameters that its function uses") {
  const Tensor weight = full({2}, 3, test::here()).requires_grad_();
  autograd::gradcheck([&](const auto& x) { return x[0] * weight; },
                      {ones({2}, test::here()).requires_grad_()});

  CHECK(weight.requires_grad());
  CHECK(!weight.grad().defined());
}
