// The scope of a precision, and the bfloat16 form that a parameter keeps.

#include <thread>

#include <dlpack/dlpack.h>

#include <tandem/core/internal/rounded.h>
#include <tandem/core/internal/tensor_impl.h>

#include "support/ranks.h"

using namespace tandem;
using namespace tandem::test;

namespace {

Tensor weight_of(double value) {
  return full({2, 4}, value, here()).requires_grad_();
}

/// The weight's values as a product in bfloat16 sees them.
Tensor as_multiplied(const Tensor& weight) {
  const PrecisionScope scope(Precision::bfloat16);
  return matmul(ones({1, weight.size(0)}, here()), weight) / weight.size(0);
}

void check_multiplied_as(const Tensor& weight, double value) {
  CHECK_EQUAL(as_multiplied(weight).to(DType::float32), full({1, weight.size(1)}, value));
}

}  // namespace

TEST_CASE("a precision scope nests, and holds for its thread alone") {
  {
    const PrecisionScope outer(Precision::bfloat16);
    {
      const PrecisionScope inner(Precision::tf32);
      CHECK(precision() == Precision::tf32);
    }
    CHECK(precision() == Precision::bfloat16);
    std::thread([] { CHECK(precision() == Precision::float32); }).join();
  }
  CHECK(precision() == Precision::float32);
}

TEST_CASE("backward has the precision of its forward") {
  const Tensor x = weight_of(1);
  std::vector<Precision> seen;

  const auto noted = [&](const Tensor& input, Precision wanted) {
    const PrecisionScope scope(wanted);
    return autograd::record("noted", input.detach(), {input}, [&](autograd::Backward& pass) {
      seen.push_back(precision());
      pass.give(0, pass.grad());
    });
  };
  const Tensor loss = sum(noted(noted(x, Precision::float32), Precision::tf32));

  const PrecisionScope scope(Precision::bfloat16);
  loss.backward();
  CHECK(seen == std::vector{Precision::tf32, Precision::float32});
}

TEST_CASE("a captured step follows the scope that it is called in") {
  const Tensor x = full({1, 1}, 1 + 0x1p-10, here());
  dist::CapturedStep step(device(), [&] { return matmul(x, x); });

  for (int call = 0; call < 6; ++call) {
    const PrecisionScope scope(call % 2 == 0 ? Precision::bfloat16 : Precision::float32);
    CHECK((step().item() == 1) == (call % 2 == 0));
  }
}

TEST_CASE("a parameter is rounded once for all its views, on any thread") {
  const Tensor weight = Generator(1).normal({6, 8}).to(device()).requires_grad_();
  const Tensor whole = detail::rounded(weight);

  for (const Tensor& view :
       {weight, weight.transpose(), weight.slice(0, 2, 4), weight.detach().select(1, 3)}) {
    Tensor copy;
    std::thread([&] { copy = detail::rounded(view); }).join();

    CHECK(detail::shares_storage(copy, whole));
    CHECK_EQUAL(copy, view.detach().to(DType::bfloat16));
  }

  const Tensor activation = weight * 2;
  CHECK(!detail::shares_storage(detail::rounded(activation), detail::rounded(activation)));
}

TEST_CASE("overlapping views of a parameter do not pile up rounded copies") {
  const Tensor weight = Generator(1).normal({32, 64}).to(device()).requires_grad_().detach();
  const int64_t before = memory_stats(device()).bytes_in_use;

  for (int64_t row = 0; row < 16; ++row) {
    const Tensor window = weight.slice(0, row, row + 16);
    CHECK_EQUAL(detail::rounded(window), window.to(DType::bfloat16));
  }
  CHECK(memory_stats(device()).bytes_in_use - before <= weight.nbytes() / 2);

  const std::vector<Tensor> halves = split(weight.clone().requires_grad_(), 32, 1);
  detail::rounded(halves[0]);
  const Tensor second = detail::rounded(halves[1]);
  CHECK(detail::shares_storage(detail::rounded(halves[0]), second));
}

TEST_CASE("a rounded weight follows every write") {
  const Tensor weight = weight_of(1);
  check_multiplied_as(weight, 1);

  weight.detach()[0].fill_(3);
  check_multiplied_as(weight, 2);

  weight.detach().copy_(full({}, 4));
  check_multiplied_as(weight, 4);

  sum(weight).backward();
  optim::SGD({{"weight", weight}}, {.lr = 1}).step();
  check_multiplied_as(weight, 3);

  DLManagedTensor* exported = to_dlpack(weight);
  const Tensor shared = from_dlpack(exported).requires_grad_();
  check_multiplied_as(weight, 3);
  check_multiplied_as(shared, 3);

  shared.detach().fill_(5);
  check_multiplied_as(weight, 5);
  weight.detach().fill_(6);
  check_multiplied_as(shared, 6);
}

TEST_CASE("a rounded weight follows writes through an address that the program keeps") {
  const Tensor values = ones({2, 4}, here());
  const Tensor unnoticed = from_blob(values.data<float>(), values.shape(), {.device = device()});
  const Tensor weight = values.requires_grad_();

  for (const double value : {2, 3}) {
    unnoticed.fill_(value);
    check_multiplied_as(weight, value);
  }
}

TEST_CASE("in bfloat16, backward still has a weight that was changed after forward") {
  const PrecisionScope scope(Precision::bfloat16);
  const Tensor x = weight_of(1), weight = weight_of(2);
  const Tensor loss = sum(linear(x, weight));

  weight.detach().fill_(7);
  loss.backward();
  CHECK_EQUAL(x.grad(), full({2, 4}, 4));
}

TEST_CASE("graphs and eager code each see what the other did to a weight") {
  const Tensor weight = weight_of(0);
  optim::SGD sgd({{"weight", weight}}, {.lr = 1});

  dist::CapturedStep evaluate(device(), [&] { return as_multiplied(weight); });
  dist::CapturedStep train(device(), [&] {
    sgd.zero_grad();
    sum(-2 * as_multiplied(weight)).backward();
    sgd.step();
    return as_multiplied(weight);
  });

  for (int step = 0; step < 4; ++step) {
    check_multiplied_as(weight, step);
    CHECK(evaluate()[0][0].item() == step);
    check_multiplied_as(weight, step);
    CHECK(train()[0][0].item() == step + 1);
  }

  weight.detach().fill_(9);
  CHECK(evaluate()[0][0].item() == 9);
}

TEST_CASE("rounded weights follow collectives, and a sharded optimizer") {
  on_ranks(2, [](const dist::Group& world) {
    const NamedTensors parameters = {{"a", weight_of(world.rank())}, {"b", weight_of(10)}};
    const Tensor &a = parameters[0].tensor, &b = parameters[1].tensor;
    check_multiplied_as(a, world.rank());

    dist::GradientSync sync(world, parameters, {.shard_optimizer = true});
    optim::SGD sgd(parameters, {.lr = 1});

    for (int step = 0; step < 3; ++step) {
      check_multiplied_as(a, step);
      check_multiplied_as(b, 10 + step);

      sgd.zero_grad();
      sync.backward(sum(-2 * (as_multiplied(a) + as_multiplied(b))), 1);
      sgd.step();
    }

    check_multiplied_as(a, 3);
    world.all_reduce(a.detach());
    check_multiplied_as(a, 6);
  });
}
