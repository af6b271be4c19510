#include "leaf.h"

using namespace tandem;
using test::device;
using test::here;
using test::leaf;

namespace {

Tensor cube(const Tensor& x) {
  return autograd::record(
      "cube", pow(x.detach(), 3), {x},
      [x = autograd::Saved(x)](autograd::Backward& pass) { pass.give(0, pass.grad() * 3 * *x * *x); });
}

}  // namespace

TEST_CASE("gradients add up over uses and over passes, until zero_grad") {
  const Tensor x = leaf({1, 2});
  CHECK_FALSE(x.grad().defined());

  sum(x * x + x).backward();
  CHECK_EQUAL(x.grad(), tensor({3, 5}));

  sum(x).backward();
  CHECK_EQUAL(x.grad(), tensor({4, 6}));

  x.zero_grad();
  CHECK_FALSE(x.grad().defined());
  sum(2 * x).backward();
  CHECK_EQUAL(x.grad(), tensor({2, 2}));
}

TEST_CASE("two leaves that get one gradient do not share its memory") {
  const Tensor a = leaf({1}), b = leaf({1});

  (a + b).backward();
  (a * 2).backward();
  CHECK_EQUAL(a.grad(), tensor({3}));
  CHECK_EQUAL(b.grad(), tensor({1}));
}

TEST_CASE("NoGrad and detach leave the graph") {
  const Tensor x = leaf({1, 2});
  {
    const NoGrad no_grad;
    CHECK_FALSE((x * 2).requires_grad());
    CHECK_FALSE(x.reshape({2, 1}).requires_grad());
  }

  sum(x * x.detach()).backward();
  CHECK_EQUAL(x.grad(), tensor({1, 2}));
  CHECK_ERROR(sum(x.detach()).backward(), "does not require grad");
}

TEST_CASE("a chain of 100,000 ops neither overflows the stack nor leaks") {
  // The graph is the same on every device, and 100,000 simulated kernels would only be slow.
  const Tensor x = tensor({1}).requires_grad_();
  x.backward();
  sum(x).backward();
  const int64_t before = memory_stats(Device::cpu()).bytes_in_use;

  for (const bool runs_backward : {true, false}) {
    Tensor y = x;
    for (int i = 0; i < 100'000; ++i)
      y = y * 1;
    if (runs_backward) y.backward();
  }
  CHECK_EQUAL(x.grad(), tensor({3}));
  CHECK(memory_stats(Device::cpu()).bytes_in_use == before);
}

TEST_CASE("backward frees what was saved, while the loss is still held") {
  const Tensor x = ones({1000}, here()).requires_grad_();
  sum(x).backward();
  const int64_t before = memory_stats(device()).bytes_in_use;

  const Tensor loss = sum(exp(exp(x)));
  loss.backward();
  CHECK(memory_stats(device()).bytes_in_use - before < x.nbytes());
  CHECK_ERROR(loss.backward(), "freed by an earlier backward");
}

TEST_CASE("a view of a parameter serves many passes") {
  const Tensor x = leaf({1, 2});
  const Tensor second = x[1];

  (second * 2).backward();
  (second * 3).backward();
  CHECK_EQUAL(x.grad(), tensor({0, 5}));
}

TEST_CASE("a user's op takes a few lines") {
  const Tensor x = leaf({1, -2});

  sum(cube(x)).backward();
  CHECK_EQUAL(x.grad(), tensor({3, 12}));
}

TEST_CASE("a user's op may return its input") {
  const Tensor x = leaf({1, 2});
  const Tensor reversed =
      autograd::record("reverse", x, {x}, [](autograd::Backward& pass) { pass.give(0, -pass.grad()); });

  sum(reversed).backward();
  CHECK_EQUAL(x.grad(), tensor({-1, -1}));
}

TEST_CASE("a faulty backward is named, and spoils no later pass") {
  const Tensor x = leaf({1, 2});
  const Tensor y = exp(x * 0);
  const auto wrong_shape = [](autograd::Backward& pass) { pass.give(0, ones({3}, here())); };
  const auto wrong_input = [](autograd::Backward& pass) { pass.give(1, pass.grad()); };

  CHECK_ERROR(sum(autograd::record("odd", y, {y}, wrong_shape) + y).backward(),
              "odd gave a gradient [3] for input 0, which is [2]");
  CHECK_ERROR(sum(autograd::record("odd", y, {y}, wrong_input)).backward(),
              "odd names input 1, but the op recorded 1");

  sum(y + x).backward();
  CHECK_EQUAL(x.grad(), tensor({1, 1}));
}

TEST_CASE("changing a saved tensor is caught, through a view too") {
  const Tensor x = leaf({1, 2});
  const Tensor loss = sum(cube(x));

  x.detach()[0].fill_(5);
  CHECK_ERROR(loss.backward(), "the backward of cube: tensor [2] was changed in place");
}

TEST_CASE("a parameter changes in place only under NoGrad") {
  Tensor x = leaf({1, 2});
  CHECK_ERROR(x -= 1, "requires grad");
  CHECK_ERROR(x.fill_(0), "requires grad");
  CHECK_ERROR(zeros({2}, here()).copy_(x), "requires grad");

  const NoGrad no_grad;
  x -= 1;
  CHECK_EQUAL(x, tensor({0, 1}));
  CHECK(x.requires_grad());
}

TEST_CASE("losses can be added with +=") {
  const Tensor x = leaf({1, 2});
  Tensor total = zeros({}, here());

  total += sum(x);
  total *= 3;
  total.backward();
  CHECK_EQUAL(x.grad(), tensor({3, 3}));
}

TEST_CASE("gradients cross devices and dtypes") {
  const Tensor x = tensor({1, 2}).requires_grad_();

  sum(x.to(device()).to(DType::bfloat16) * 3).backward();
  CHECK(x.grad().device() == Device::cpu());
  CHECK(x.grad().dtype() == DType::float32);
  CHECK_EQUAL(x.grad(), tensor({3, 3}));
}

TEST_CASE("a ReLU masks its gradient whichever ops use its result") {
  const Tensor weight = tensor({2, 3}, device()).reshape({1, 2});

  for (const bool has_second_use : {false, true}) {
    const Tensor x = leaf({-1, 4});
    const Tensor hidden = relu(x);
    const Tensor output = sum(linear(hidden, weight));

    (has_second_use ? output + sum(hidden) : output).backward();
    CHECK_EQUAL(x.grad(), tensor({0, has_second_use ? 4.f : 3.f}));
  }
}

TEST_CASE("row-sparse gradients merge with each other and with dense ones") {
  const Tensor table = zeros({4, 1}, here()).requires_grad_();
  const auto look_up = [&](std::initializer_list<int64_t> ids) {
    return sum(embedding(tensor<int64_t>(ids, device()), table, {.padding_id = 2, .sparse = true}));
  };

  (look_up({3, 1, 3}) + look_up({1, 2})).backward();
  CHECK_EQUAL(autograd::sparse_grad(table).ids.slice(0, 0, 2), tensor<int64_t>({1, 3}));
  CHECK_EQUAL(table.grad().squeeze(1), tensor({0, 2, 0, 2}));

  sum(table).backward();
  look_up({0}).backward();
  CHECK_FALSE(autograd::sparse_grad(table).defined());
  CHECK_EQUAL(table.grad().squeeze(1), tensor({2, 3, 1, 3}));
}

TEST_CASE("a computed table passes on a row-sparse gradient") {
  const Tensor table = zeros({3, 1}, here()).requires_grad_();

  sum(embedding(tensor<int64_t>({2}, device()), table * 5, {.sparse = true})).backward();
  CHECK_EQUAL(table.grad().squeeze(1), tensor({0, 0, 5}));
}

TEST_CASE("kinks get PyTorch's gradients") {
  const Tensor x = leaf({0, 0, 0, 0}), y = leaf({0, 2});

  (relu(x[0]) + abs(x[1]) + maximum(x[2], 0) + pow(x[3], y[0]) + pow(x[3], y[1])).backward();
  CHECK_EQUAL(x.grad(), tensor({0, 0, 0.5, 0}));
  CHECK_EQUAL(y.grad(), tensor({0, 0}));
}

TEST_CASE("misuse of autograd is explained") {
  const Tensor x = leaf({1, 2});

  CHECK_ERROR((x * 2).backward(), "tensor [2] is not a single number");
  CHECK_ERROR((x * 2).backward(ones({3}, here())), "the gradient is [3]");
  CHECK_ERROR((x * 2).grad(), "only leaves keep a gradient");
  CHECK_ERROR((x * 2).requires_grad_(false), "use detach()");
  CHECK_ERROR(arange(3).requires_grad_(), "int64 cannot have a gradient");
}
