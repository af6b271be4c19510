// Values that are large or infinite.

#include <cmath>

#include "leaf.h"

namespace tandem::test {
namespace {

constexpr float infinite = INFINITY;

Tensor label_of(int64_t label) {
  return tensor<int64_t>({label}, device());
}

TEST_CASE("adding one number to all logits changes neither cross-entropy nor its gradient") {
  for (const double offset : {0.0, 31.0, 33.0, 1e4, 1e6, 1e8, -1e9, 3e38, -3e38}) {
    for (const int64_t classes : {2, 1000, 2000}) {
      INFO(classes, " logits of ", offset);
      const Tensor logits = full({1, classes}, offset, here()).requires_grad_();
      const Tensor loss = cross_entropy(logits, label_of(1), {.label_smoothing = 0.25});
      loss.backward();

      const Tensor expected = full({1, classes}, 0.75 / classes);
      expected[0][1].fill_(0.75 / classes - 0.75);

      CHECK_CLOSE(loss, full({}, std::log(classes)), 1e-6);
      CHECK_CLOSE(logits.grad() * classes, expected * classes, 1e-5);
    }
  }
}

TEST_CASE("an infinite logit takes all the weight, and a masked one none") {
  const Tensor logits = leaf({1, infinite, -infinite});
  const auto loss_for = [&](int64_t label, double smoothing = 0) {
    return cross_entropy(logits.unsqueeze(0), label_of(label), {.label_smoothing = smoothing});
  };

  CHECK_EQUAL(softmax(logits, 0), tensor({0, 1, 0}));
  CHECK(loss_for(1).item() == 0);
  CHECK(loss_for(0).item() == infinite);
  CHECK(loss_for(2, 1).item() == infinite);

  loss_for(0).backward();
  CHECK_EQUAL(logits.grad(), tensor({-1, 1, 0}));
}

TEST_CASE("label smoothing has a finite loss for logits that are masked by the lowest float") {
  const Tensor logits = tensor({0, -3e38, -3e38, -3e38}, device()).unsqueeze(0);
  CHECK_CLOSE(cross_entropy(logits, label_of(0), {.label_smoothing = 0.5}), full({}, 1.125e38), 1e-6);
}

TEST_CASE("attention's gradients hold beside large scores") {
  for (const DType dtype : {DType::float32, DType::bfloat16}) {
    for (const double size : {1.0, 1e4, -1e4, 1e15}) {
      INFO("keys of ", size, " in ", to_string(dtype));
      const Tensor query = full({3, 8}, 12345, here(dtype));
      const Tensor keys = full({4, 8}, size, here(dtype));
      const Tensor values = ones({4, 8}, here(dtype)).requires_grad_();

      const Tensor out = scaled_dot_product_attention(query, keys, values);
      sum(out).backward();

      CHECK_EQUAL(out.to(DType::float32), ones({3, 8}));
      CHECK_CLOSE(values.grad().to(DType::float32), full({4, 8}, 0.75), 1e-6);
    }
  }
}

TEST_CASE("activations and their slopes have their limits at infinity") {
  struct Limits {
    Tensor (*function)(const Tensor&);
    Tensor values, slopes;
  };

  const Limits all[] = {{relu, tensor({0, infinite}), tensor({0, 1})},
                        {gelu, tensor({0, infinite}), tensor({0, 1})},
                        {softplus, tensor({0, infinite}), tensor({0, 1})},
                        {sigmoid, tensor({0, 1}), tensor({0, 0})},
                        {tanh, tensor({-1, 1}), tensor({0, 0})},
                        {exp, tensor({0, infinite}), tensor({0, infinite})},
                        {abs, tensor({infinite, infinite}), tensor({-1, 1})}};

  for (const Limits& limits : all) {
    for (const DType dtype : {DType::float32, DType::bfloat16}) {
      INFO("function ", &limits - all, " of ", to_string(dtype));
      const Tensor x = leaf({-infinite, infinite});
      const Tensor y = limits.function(x.to(dtype)).to(DType::float32);
      y.backward(ones({2}, here()));

      CHECK_EQUAL(y, limits.values);
      CHECK_EQUAL(x.grad(), limits.slopes);
    }
  }
}

TEST_CASE("an infinite logit costs nothing if it is right, and infinitely much if not") {
  for (const Reduction reduction : {Reduction::sum, Reduction::none}) {
    const auto loss_of = [&](const Tensor& logits, std::initializer_list<float> targets) {
      return sum(
          binary_cross_entropy_with_logits(logits, tensor(targets, device()), {.reduction = reduction}));
    };
    const Tensor logits = leaf({-infinite, infinite});

    CHECK(loss_of(logits, {0, 1}).item() == 0);
    CHECK(loss_of(logits, {1, 1}).item() == infinite);
    CHECK(loss_of(logits, {0, 0.5}).item() == infinite);
    CHECK(std::isnan(loss_of(leaf({NAN, 0}), {0, 1}).item()));

    loss_of(logits, {0, 0.25}).backward();
    CHECK_EQUAL(logits.grad(), tensor({0, 0.75}));
  }
}

TEST_CASE("norms do not depend on the size of their input") {
  const Tensor values = Generator(1, device()).normal({24, 40});
  const Tensor slopes = Generator(2, device()).normal({24, 40});

  nn::BatchNorm batch_norm(40, {.eps = 1e-12});
  batch_norm.to(device());
  const std::function<Tensor(const Tensor&)> norms[] = {
      [](const Tensor& x) { return layer_norm(x, {}, {}, {.eps = 1e-12}); }, std::ref(batch_norm)};

  for (const auto& norm : norms) {
    const auto results_at = [&](double size) {
      const Tensor x = values.clone().requires_grad_();
      const Tensor y = norm(x * size);
      y.backward(slopes);
      return stack({y.detach(), x.grad()});
    };

    for (const double size : {0x1p62, 0x1p70, 0x1p100}) {
      CHECK_CLOSE(results_at(size), results_at(1), 1e-5);
    }
  }
}

TEST_CASE("layer_norm makes zeros of a constant row") {
  for (const double value : {0.1, 12345.678, 1.2345e8, 1e25, -3e38}) {
    for (const int64_t width : {3, 777, 1500}) {
      CHECK_EQUAL(layer_norm(full({2, width}, value, here())), zeros({2, width}));
    }
  }
}

TEST_CASE("gradients whose squares or norm overflow are clipped, not erased") {
  const Tensor weight = zeros({100}, here()).requires_grad_();
  const Tensor table = zeros({9, 150}, here()).requires_grad_();

  const auto clipped = [&](double size, double max_norm) {
    weight.zero_grad();
    table.zero_grad();
    (sum(weight * size) + sum(embedding(tensor<int64_t>({1, 7}, device()), table, {.sparse = true}) * size))
        .backward();

    return optim::clip_grad_norm({{"weight", weight}, {"table", table}}, max_norm).item();
  };

  for (const double size : {1e17, 1e19, 1e30, 3e38}) {
    for (const double max_norm : {1.0, 1e-8}) {
      const double norm = clipped(size, max_norm);
      CHECK((size > 1e38 ? norm == infinite : norm == doctest::Approx(20 * size)));

      CHECK_CLOSE(weight.grad() / max_norm, full({100}, 0.05), 1e-6);
      CHECK_CLOSE(table.grad()[7] / max_norm, full({150}, 0.05), 1e-6);
    }
  }

  clipped(1e30, 1e35);
  CHECK_EQUAL(weight.grad(), full({100}, 1e30));

  // As in PyTorch, an infinite gradient does not pass for zero.
  CHECK(clipped(infinite, 1) == infinite);
  CHECK_EQUAL(weight.grad(), full({100}, NAN));
}

}  // namespace
}  // namespace tandem::test
