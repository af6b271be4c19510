#include <cmath>

#include "support/testing.h"

using namespace tandem;
using test::device;
using test::here;

TEST_CASE("integers keep their dtype and all their bits") {
  constexpr int64_t large = (int64_t{1} << 60) + 1;
  const Tensor x = tensor<int64_t>({large, -3}, device());

  CHECK_EQUAL(x * 2 - x + 1, tensor<int64_t>({large + 1, -2}));
  CHECK_EQUAL(abs(-x), tensor<int64_t>({large, 3}));
  CHECK(sum(x).item<int64_t>() == large - 3);
}

TEST_CASE("booleans combine and count") {
  const Tensor x = arange(6, device());
  const Tensor chosen = ((x > 1) & ~(x == 3)) | (x < 1);

  CHECK_EQUAL(chosen, tensor<bool>({true, false, true, false, true, true}));
  CHECK(sum(chosen).item<int>() == 4);
}

TEST_CASE("arithmetic in place broadcasts, and reads an overlapping operand first") {
  Tensor x = tensor({1, 2, 3, 4}, device()).reshape({2, 2});

  x += x.transpose();
  x /= x[0];
  CHECK_EQUAL(x.reshape({4}), tensor({1, 1, 2.5, 1.6}));
}

TEST_CASE("ops take tensors of a high rank") {
  const Tensor x = arange(1 << 10, device()).reshape({2, 2, 2, 2, 2, 2, 2, 2, 2, 2});
  const Tensor reversed = x.permute({9, 8, 7, 6, 5, 4, 3, 2, 1, 0});
  const std::vector<int64_t> values = (reversed + x[0]).to_vector<int64_t>();

  CHECK(values[1] == 512 + 1);
  CHECK(values[512] == 1 + 0);
  CHECK(values[1023] == 1023 + 511);
}

TEST_CASE("a scalar reduces to itself, and nothing to zero") {
  CHECK(sum(full({}, 3, here())).item() == 3);
  CHECK(argmax(full({}, 3, here())).item() == 0);
  CHECK_EQUAL(sum(empty({0, 2}, here()), {0}), zeros({2}));
  CHECK(std::isnan(mean(empty({0}, here())).item()));
}

TEST_CASE("an empty batch gives a loss and gradients of zero") {
  const Tensor table = ones({5, 3}, here()).requires_grad_();
  const Tensor weight = ones({4, 3}, here()).requires_grad_();
  const Tensor bias = ones({4}, here()).requires_grad_();

  const Tensor logits =
      linear(embedding_bag(empty({0, 2}, here(DType::int64)), table), weight, bias, Activation::relu);
  const Tensor loss =
      cross_entropy(logits, empty({0}, here(DType::int64))) + mse_loss(logits, logits.detach());
  loss.backward();

  CHECK(loss.item() == 0);
  for (const Tensor& parameter : {table, weight, bias})
    CHECK_EQUAL(parameter.grad(), zeros(parameter.shape()));
}

TEST_CASE("losses stay finite for huge logits") {
  const Tensor logits = tensor({1000, -1000}, device());

  CHECK(cross_entropy(logits.unsqueeze(0), tensor<int64_t>({1}, device())).item() == 2000);
  CHECK(binary_cross_entropy_with_logits(logits, ones({2}, here())).item() == 500);
}

TEST_CASE("an unreduced loss is computed in float32, even for a bfloat16 target") {
  const Tensor logits = tensor({64}, device());
  const Tensor target = tensor({0x1p-10}, device()).to(DType::bfloat16);

  CHECK_CLOSE(binary_cross_entropy_with_logits(logits, target, {.reduction = Reduction::none}),
              tensor({63.9375}), 1e-6);
}

TEST_CASE("a frozen weight still lets its bias learn") {
  const Tensor bias = zeros({2}, here()).requires_grad_();

  sum(linear(ones({3, 4}, here()), ones({2, 4}, here()), bias)).backward();
  CHECK_EQUAL(bias.grad(), tensor({3, 3}));
}

TEST_CASE("mixed precision multiplies in bfloat16 and keeps gradients in float32") {
  Generator random(1, device());
  const Tensor x = random.normal({9, 16});
  const Tensor first = (random.normal({24, 16}) / 4).requires_grad_();
  const Tensor second = (random.normal({24, 8}) / 4).requires_grad_();
  const Tensor bias = full({24}, 4, here()).requires_grad_();

  const auto gradients_in = [&](Precision precision, DType expected) {
    set_precision(precision);
    const Tensor y = matmul(linear(x, first, bias, Activation::relu), second);
    mse_loss(y + 1, x.slice(1, 0, 8)).backward();
    set_precision(Precision::float32);

    CHECK(y.dtype() == expected);
    Tensor all = cat({first.grad().reshape({-1}), second.grad().reshape({-1}), bias.grad()});
    for (const Tensor& parameter : {first, second, bias})
      parameter.zero_grad();
    return all;
  };

  const Tensor exact = gradients_in(Precision::float32, DType::float32);
  const Tensor rounded = gradients_in(Precision::bfloat16, DType::bfloat16);

  CHECK(rounded.dtype() == DType::float32);
  CHECK(sqrt(sum(pow(rounded - exact, 2)) / sum(pow(exact, 2))).item() < 1e-2);
  CHECK(sum(rounded != exact).item() > 0);
}

TEST_CASE("bad shapes are reported with their values") {
  const Tensor x = zeros({32, 12}, here()), square = zeros({10, 10}, here());

  CHECK_ERROR(linear(x, square), "linear: input [32, 12] has 12 features, but weight [10, 10] expects 10");
  CHECK_ERROR(linear(square, square, x[0]), "bias [12] does not fit the 10 outputs");
  CHECK_ERROR(matmul(x, square), "matmul: [32, 12] has 12 columns, but [10, 10] has 10 rows");
  CHECK_ERROR(matmul(square.expand({2, 10, 10}), square.expand({3, 10, 10})), "[2] and [3] do not broadcast");
  CHECK_ERROR(x + square, "add: shapes [32, 12] and [10, 10] do not broadcast");
  CHECK_ERROR(cat({x, square}), "cat: tensors [32, 12] and [10, 10] may differ only in dimension 0");
  CHECK_ERROR(sum(x, {2}), "sum: dimension 2 is out of range for tensor [32, 12]");
  CHECK_ERROR(sum(x, {1, -1}), "[1, -1] repeats a dimension");
  CHECK_ERROR(argmax(x.slice(1, 0, 0), 1), "[32, 0] has no elements");
  CHECK_ERROR(mse_loss(x, x[0]), "input [32, 12] and target [12] differ in shape");
  CHECK_ERROR(cross_entropy(x, arange(3, device())), "need 32 labels, but got [3]");
  CHECK_ERROR(embedding_bag(arange(3, device()), x), "ids [3] are not [bags, length]");
}

TEST_CASE("bad dtypes are reported with their names") {
  const Tensor floats = zeros({2, 2}, here()), integers = zeros({2, 2}, here(DType::int64));

  CHECK_ERROR(floats * integers, "tensor [2, 2] is float32, but tensor [2, 2] is int64");
  CHECK_ERROR(integers / 2, "divide: tensors of int64 are not supported");
  CHECK_ERROR(integers * 0.5, "0.5 is not a value of int64");
  CHECK_ERROR(exp(integers), "exp: input [2, 2] is int64, not floating");
  CHECK_ERROR(mean(integers), "is int64, not floating");
  CHECK_ERROR(matmul(floats, integers), "is int64, not floating");
  CHECK_ERROR(floats & floats, "is float32, not bool");
  CHECK_ERROR(embedding(floats, floats), "ids [2, 2] are float32, not int64 or int32");
  CHECK_ERROR(relu(Tensor()), "an undefined tensor was used");
}

TEST_CASE("an id or label out of range is reported with the table's size") {
  const Tensor table = zeros({5, 3}, here());
  const Tensor ids = tensor<int64_t>({0, 1, 7, 2, 1}, device());

  CHECK_ERROR(embedding(ids, table).to_vector(), "id 7 is out of range for a table of 5 rows");
  CHECK_ERROR(cross_entropy(table, ids).item(), "label 7 is out of range for 3 classes");
  CHECK_ERROR(embedding(ids, table, {.padding_id = 5}), "padding id 5 is out of range");
}

TEST_CASE("where takes any dtype, numbers on both sides, and keeps out what it does not choose") {
  const Tensor first = tensor<bool>({true, false}, device());
  constexpr int64_t large = (int64_t{1} << 60) + 1;

  CHECK_EQUAL(where(first, tensor<int64_t>({large, large}, device()), -1), tensor<int64_t>({large, -1}));
  CHECK_EQUAL(where(first, ~first, first), tensor<bool>({false, false}));
  CHECK_EQUAL(where(first, 0.5, -INFINITY), tensor({0.5, -INFINITY}));
  CHECK(where(first, ones({}, here(DType::bfloat16)), ones({2}, here())).dtype() == DType::float32);

  const Tensor x = tensor({1, NAN}, device()).requires_grad_();
  const Tensor y = where(first, x, 0);
  y.backward(tensor({3, INFINITY}, device()));
  CHECK_EQUAL(y, tensor({1, 0}));
  CHECK_EQUAL(x.grad(), tensor({3, 0}));

  CHECK_ERROR(where(x, x, x), "where: tensor [2] is float32, not bool");
  CHECK_ERROR(where(first, ones({3}, here()), 0), "where: shapes [2] and [3] do not broadcast");
  CHECK_ERROR(where(first, arange(2, device()), 0.5), "where: 0.5 is not a value of int64");
  CHECK_ERROR(where(first, arange(2, device()), x), "is int64, but tensor [2] is float32");
}

TEST_CASE("amax shares the gradient among equal maxima, keeps the dtype, and needs an element") {
  const Tensor x = tensor({3, 1, 3, -2, -5, -4}, device()).reshape({2, 3}).requires_grad_();
  amax(x, {1}).backward(tensor({1, 7}, device()));
  CHECK_EQUAL(x.grad().reshape({6}), tensor({0.5, 0, 0.5, 7, 0, 0}));

  for (const DType dtype : {DType::bfloat16, DType::int32, DType::boolean}) {
    const Tensor largest = amax(x.detach().to(dtype).reshape({2, 1, 3}).expand({2, 2, 3}), {0, 2});
    CHECK(largest.dtype() == dtype);
    CHECK_EQUAL(largest, full({2}, 3).to(dtype));
  }

  CHECK(amax(full({}, -2, here())).item() == -2);
  CHECK(amax(zeros({0, 3}, here()), {1}).shape() == Shape{0});
  CHECK_ERROR(amax(zeros({0, 3}, here()), {0}), "amax: tensor [0, 3] has no elements to choose from");
}
