// Ops with several outputs.

#include <array>

#include "leaf.h"

using namespace tandem;
using autograd::Backward;
using test::device;
using test::here;
using test::leaf;

namespace {

/// 2x, the position of the largest x, and 3x.
template <class Function>
std::array<Tensor, 3> three_results(const Tensor& x, Function backward) {
  const Tensor values = x.detach();
  return autograd::record("three", std::array{values * 2, argmax(values), values * 3}, {x}, backward);
}

void go_back(Backward& pass) {
  pass.give(0, pass.grad(0) * 2 + pass.grad(2) * 3);
}

Tensor counting(const Shape& shape) {
  return arange(ones(shape).numel()).reshape(shape).to(DType::float32).to(device());
}

}  // namespace

TEST_CASE("an op with several outputs goes back once, with all their gradients") {
  const Tensor x = leaf({1, 5});
  int calls = 0;
  const auto [twice, position, thrice] = three_results(x, [&](Backward& pass) {
    ++calls;
    go_back(pass);
  });

  CHECK_FALSE(position.requires_grad());
  CHECK(position.item() == 1);

  sum(twice + thrice * 10 + twice).backward();
  CHECK(calls == 1);
  CHECK_EQUAL(x.grad(), tensor({34, 34}));
  CHECK_ERROR(sum(thrice).backward(), "the graph through three was freed");
}

TEST_CASE("an output that was not used has no gradient, and reads as zeros") {
  const Tensor x = leaf({1, 5});
  const auto results = three_results(x, [](Backward& pass) {
    CHECK_FALSE(pass.has_grad(0));
    CHECK_FALSE(pass.has_grad(1));
    CHECK(pass.has_grad(2));

    go_back(pass);
    CHECK_FALSE(pass.has_grad(0));
  });

  results[2].backward(ones({2}, here()));
  CHECK_EQUAL(x.grad(), tensor({3, 3}));
}

TEST_CASE("outputs may be undefined, or the input itself") {
  const Tensor x = leaf({1, 5});
  const std::vector<Tensor> results =
      autograd::record("both", std::vector{Tensor(), x, x}, {x},
                       [](Backward& pass) { pass.give(0, pass.grad(1) - pass.grad(2)); });

  CHECK_FALSE(results[0].defined());
  sum(results[1] * 3 + results[2]).backward();
  CHECK_EQUAL(x.grad(), tensor({2, 2}));

  const NoGrad no_grad;
  CHECK_FALSE(three_results(x, go_back)[0].requires_grad());
}

TEST_CASE("a backward that names the wrong output is told so, and spoils no later pass") {
  const Tensor x = leaf({1, 5});
  const auto run = [&](void (*backward)(Backward&)) { sum(three_results(x, backward)[0]).backward(); };

  CHECK_ERROR(run([](Backward& pass) { pass.grad(); }), "three asks for grad(), but the op has 3 outputs");
  CHECK_ERROR(run([](Backward& pass) { pass.grad(1); }), "output 1, which is not a floating tensor");
  CHECK_ERROR(run([](Backward& pass) { pass.grad(3); }), "three names output 3, but the op recorded 3");

  bool throws = true;
  const auto results = three_results(x, [&](Backward& pass) {
    if (std::exchange(throws, false)) throw Error("once");
    go_back(pass);
  });
  CHECK_ERROR(sum(results[0]).backward(), "once");

  sum(results[2]).backward();
  CHECK_EQUAL(x.grad(), tensor({3, 3}));
}

TEST_CASE("split gives PyTorch's pieces, as views") {
  const Tensor x = counting({2, 5});
  const auto widths = [](const std::vector<Tensor>& pieces) {
    Shape sizes;
    for (const Tensor& piece : pieces)
      sizes.push_back(piece.size(-1));
    return sizes;
  };

  CHECK(widths(split(x, 2, 1)) == Shape{2, 2, 1});
  CHECK(widths(split(x, 9, -1)) == Shape{5});
  CHECK(widths(split(x, {1, 0, 4}, 1)) == Shape{1, 0, 4});
  CHECK(widths(split(x, std::vector<int64_t>{3, 2}, 1)) == Shape{3, 2});
  CHECK(widths(split(counting({0}), 3)) == Shape{0});
  CHECK_EQUAL(split(x, 1)[1], x.slice(0, 1, 2));

  split(x, 2, 1)[2].fill_(-1);
  CHECK_EQUAL(x.select(1, 4), tensor({-1, -1}));
}

TEST_CASE("stack undoes unbind") {
  const Tensor x = counting({2, 3, 4});

  for (const int64_t dim : {0, 1, -1}) {
    CHECK_EQUAL(unbind(x, dim)[1], x.select(dim, 1));
    CHECK_EQUAL(stack(unbind(x, dim), dim), x);
  }
  CHECK(unbind(counting({0, 2}).requires_grad_()).empty());
  CHECK_EQUAL(stack({sum(x), sum(x[0])}), tensor({276, 66}));
  CHECK(stack({x.to(DType::bfloat16), x}).dtype() == DType::float32);
}

TEST_CASE("split, unbind and stack have the right gradients") {
  const std::vector inputs = {randn({3, 5}, here()).requires_grad_(), randn({3, 5}, here()).requires_grad_()};

  CHECK_NOTHROW(autograd::gradcheck([](const auto& x) { return split(x[0] * x[1], {2, 0, 3}, 1); }, inputs));
  CHECK_NOTHROW(autograd::gradcheck([](const auto& x) { return unbind(x[0].transpose(), 1); }, {inputs[0]}));
  CHECK_NOTHROW(autograd::gradcheck([](const auto& x) { return stack({x[0], x[1], x[0]}, -1); }, inputs));
}

TEST_CASE("the pieces of a parameter serve many passes") {
  const Tensor x = leaf({1, 2, 3});
  const std::vector<Tensor> pieces = unbind(x);

  (pieces[0] * 2).backward();
  (pieces[2] * 3).backward();
  CHECK_EQUAL(x.grad(), tensor({2, 0, 3}));
}

TEST_CASE("misuse of split, unbind and stack is explained") {
  const Tensor x = counting({2, 5});

  CHECK_ERROR(split(x, 0), "split: the size must be positive, but is 0");
  CHECK_ERROR(split(x, {1}), "the sizes [1] do not make up dimension 0 of tensor [2, 5]");
  CHECK_ERROR(split(x, {3, -1}), "the sizes [3, -1] do not make up");
  CHECK_ERROR(split(x, 1, 2), "split: dimension 2 is out of range");
  CHECK_ERROR(unbind(sum(x)), "unbind: dimension 0 is out of range");
  CHECK_ERROR(stack({}), "stack: there are no tensors");
  CHECK_ERROR(stack({x, x[0]}), "tensors [2, 5] and [5] differ in shape");
  CHECK_ERROR(stack({x, x > 0}), "stack: tensor [2, 5] is float32, but");
}
