// The residual sum with its norm, and a Linear with its GELU, against the separate ops.

#include "models/gpt_layer.h"
#include "support/testing.h"

using namespace tandem;
using namespace tandem::test;

namespace {

using Tensors = std::vector<Tensor>;
using Op = std::function<Tensors(const Tensors&)>;

Tensor drawn(uint64_t seed, const Shape& shape, DType dtype = DType::float32) {
  return Generator(seed).normal(shape).to(dtype).to(device()).requires_grad_();
}

/// The op's results, then the gradients of its inputs.
Tensors results_and_gradients(const Op& op, const Tensors& inputs) {
  Tensors all = op(inputs);

  Tensor loss = zeros({}, here());
  for (size_t i = 0; i < all.size(); ++i) {
    loss = loss + sum(all[i] * drawn(100 + i, all[i].shape()).detach());
  }
  loss.backward();

  for (const Tensor& input : inputs) {
    if (input.grad().defined()) all.push_back(input.grad().clone());
    input.zero_grad();
  }
  return all;
}

/// Each tensor by its 2-norm. A tolerance of 0 asks for the same values.
void check_alike(const Op& fused, const Op& separate, const Tensors& inputs, double tolerance = 0) {
  const Tensors actual = results_and_gradients(fused, inputs),
                expected = results_and_gradients(separate, inputs);
  REQUIRE(actual.size() == expected.size());

  const NoGrad no_grad;
  for (size_t i = 0; i < actual.size(); ++i) {
    INFO("tensor ", i);
    REQUIRE(actual[i].shape() == expected[i].shape());
    CHECK(actual[i].dtype() == expected[i].dtype());

    const Tensor wanted = expected[i].to(Device::cpu()).to(DType::float32);
    const Tensor error = actual[i].to(Device::cpu()) - wanted;
    CHECK(sum(error * error).item() <= tolerance * tolerance * sum(wanted * wanted).item());
  }
}

Tensors both(const NormalizedSum& result) {
  return {result.sum, result.normalized};
}

Tensors fused_layer_norm(const Tensors& x) {
  return both(add_layer_norm(x[0], x[1], x[2], x[3]));
}

Tensors separate_layer_norm(const Tensors& x) {
  const Tensor total = x[0] + x[1];
  return {total, layer_norm(total, x[2], x[3])};
}

Tensors fused_rms_norm(const Tensors& x) {
  return both(add_rms_norm(x[0], x[1], x[2]));
}

Tensors separate_rms_norm(const Tensors& x) {
  const Tensor total = x[0] + x[1];
  return {total, rms_norm(total, x[2])};
}

Tensors terms_and_parameters(const Shape& shape, DType a = DType::float32, DType b = DType::float32) {
  return {drawn(1, shape, a), drawn(2, shape, b), drawn(3, {shape.back()}), drawn(4, {shape.back()})};
}

}  // namespace

TEST_CASE("a sum fused with its norm has the bits of the two ops") {
  for (const DType dtype : {DType::float32, DType::bfloat16}) {
    for (const Shape& shape : {Shape{2, 35, 40}, Shape{3, 13}, Shape{2, 1030}, Shape{0, 8}}) {
      INFO(shape);
      const Tensors inputs = terms_and_parameters(shape, dtype, dtype);

      check_alike(fused_layer_norm, separate_layer_norm, inputs);
      check_alike(fused_rms_norm, separate_rms_norm, inputs);
    }
  }
  check_alike(fused_layer_norm, separate_layer_norm,
              terms_and_parameters({3, 8}, DType::float32, DType::bfloat16));
}

TEST_CASE("a sum fused with its norm takes any of its results, inputs and gradients") {
  const Tensors inputs = terms_and_parameters({4, 4});

  const auto check_with = [&](const Op& change_inputs, const Op& pick_results) {
    check_alike([&](const Tensors& x) { return pick_results(fused_layer_norm(change_inputs(x))); },
                [&](const Tensors& x) { return pick_results(separate_layer_norm(change_inputs(x))); },
                inputs);
  };
  const Op all = [](const Tensors& x) { return x; };

  check_with(all, [](const Tensors& y) { return Tensors{y[0]}; });
  check_with(all, [](const Tensors& y) { return Tensors{y[1].transpose()}; });
  check_with([](const Tensors& x) { return Tensors{x[0], x[0], {}, {}}; }, all);
  check_with([](const Tensors& x) { return Tensors{x[0].detach(), x[1].transpose(), x[2], {}}; }, all);
  check_with([](const Tensors& x) { return Tensors{x[0].detach(), x[1].detach(), x[2], x[3]}; }, all);

  check_alike([](const Tensors& x) { return both(add_layer_norm(x[0], {}, x[2], x[3])); },
              [](const Tensors& x) {
                return Tensors{x[0], layer_norm(x[0], x[2], x[3])};
              },
              inputs);

  CHECK_ERROR(add_layer_norm(inputs[0], inputs[2]), "the terms [4, 4] and [4] differ in shape");
  CHECK_ERROR(add_rms_norm(inputs[0], inputs[1], ones({3}, here())), "has 4 features, but the weight is [3]");
}

TEST_CASE("a norm's hook sees the fused sum as its input") {
  nn::RMSNorm norm(4);
  norm.to(device());
  const auto hook = norm.register_forward_hook([](const Tensor& input, const Tensor&) { return 2 * input; });

  CHECK_EQUAL(norm.of_sum(ones({4}, here()), full({4}, 2, here())).normalized, full({4}, 6));
}

TEST_CASE("the fused ops pass gradcheck") {
  autograd::gradcheck(fused_layer_norm, terms_and_parameters({2, 3}));
  autograd::gradcheck(fused_rms_norm, {drawn(1, {2, 3}), drawn(2, {2, 3}), drawn(3, {3})});

  for (const Activation activation : {Activation::gelu, Activation::gelu_tanh}) {
    autograd::gradcheck([&](const Tensors& x) { return linear(x[0], x[1], x[2], activation); },
                        {drawn(1, {2, 2}), drawn(2, {3, 2}), drawn(3, {3})});
  }
}

TEST_CASE("a Linear with a GELU follows the two ops") {
  for (const Activation activation : {Activation::gelu, Activation::gelu_tanh}) {
    const auto activate = activation == Activation::gelu ? gelu : gelu_tanh;

    const Op fused = [&](const Tensors& x) {
      return Tensors{linear(x[0], x[1], x.size() > 2 ? x[2] : Tensor(), activation)};
    };
    const Op separate = [&](const Tensors& x) {
      return Tensors{activate(linear(x[0], x[1], x.size() > 2 ? x[2] : Tensor()))};
    };
    check_alike(fused, separate, {drawn(1, {5, 4}), drawn(2, {9, 4}), drawn(3, {9})});

    const PrecisionScope scope(Precision::bfloat16);
    check_alike(fused, separate, {drawn(1, {5, 4}), drawn(2, {9, 4})});

    // The rows of several blocks, the columns of two, and no rows at all.
    for (const auto& [rows, outputs] : {std::pair{70, 16}, {3, 261}, {0, 8}}) {
      check_alike(fused, separate, {drawn(1, {2, rows, 4}), drawn(2, {outputs, 4}), drawn(3, {outputs})},
                  1e-2);
    }
  }

  const Tensor channel = ones({1}, here());
  CHECK_ERROR(batch_norm(ones({2, 1, 1, 1}, here()), channel, channel, channel, channel, false,
                         {.activation = Activation::gelu}),
              "only ReLU");
}

TEST_CASE("the GPT's layers stay in bfloat16, and recomputing them changes no bit") {
  const PrecisionScope scope(Precision::bfloat16);

  const auto run = [](bool recomputes) {
    manual_seed(5);
    examples::GptLayers layers({.width = 16, .heads = 2, .recomputes = recomputes}, 0, 2);
    layers.to(device());

    Tensors inputs = {drawn(1, {1, 5, 16})};
    for (const NamedTensor& parameter : layers.parameters()) {
      inputs.push_back(parameter.tensor);
    }
    return results_and_gradients([&](const Tensors& x) { return Tensors{layers(x[0])}; }, inputs);
  };

  const Tensors kept = run(false), recomputed = run(true);
  CHECK(kept[0].dtype() == DType::bfloat16);

  for (size_t i = 0; i < kept.size(); ++i) {
    CHECK_EQUAL(recomputed.at(i), kept[i]);
  }
}
