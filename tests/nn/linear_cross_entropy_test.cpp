#include "support/testing.h"

namespace tandem::test {
namespace {

struct HeadInputs {
  Tensor x, weight, bias, labels;

  HeadInputs(int64_t tokens, int64_t classes, int64_t width = 8)
      : x(randn({2, tokens / 2, width}, here()).requires_grad_()),
        weight((randn({classes, width}, here()) / 2).requires_grad_()),
        bias(randn({classes}, here()).requires_grad_()),
        labels(randint(0, classes, {2, tokens / 2}, device())) {}

  /// The loss and the gradients, where each loss counts for something else.
  std::vector<Tensor> results_of(const Tensor& loss) const {
    sum(loss * (arange(loss.numel(), device()).reshape(loss.shape()).to(DType::float32) + 3) / 4).backward();

    std::vector<Tensor> results = {loss.detach()};
    for (const Tensor& input : {x, weight, bias}) {
      if (input.grad().defined()) results.push_back(input.grad().clone());
      input.zero_grad();
    }
    return results;
  }

  void check(const LinearCrossEntropyOptions& options, double tolerance = 1e-5) const {
    const auto actual = results_of(linear_cross_entropy(x, weight, labels, options));
    const auto expected =
        results_of(cross_entropy(linear(x, weight, options.bias.get()), labels,
                                 {options.reduction, options.ignore_index, options.label_smoothing}));

    REQUIRE(actual.size() == expected.size());
    for (size_t i = 0; i < actual.size(); ++i)
      CHECK_CLOSE(actual[i], expected[i], tolerance);
  }
};

TEST_CASE("linear_cross_entropy is cross_entropy of linear, in any chunks") {
  const HeadInputs head(10, 37);
  head.check({});
  head.labels[1].slice(0, 0, 2).fill_(-1);

  for (const Reduction reduction : {Reduction::mean, Reduction::sum, Reduction::none, Reduction::batchmean})
    head.check({.reduction = reduction,
                .ignore_index = -1,
                .label_smoothing = 0.1,
                .bias = head.bias,
                .chunk_size = 4});

  head.labels.fill_(-1);
  head.check({.ignore_index = -1});
  HeadInputs(0, 5).check({});
}

TEST_CASE("linear_cross_entropy takes long rows, and bfloat16") {
  const HeadInputs wide(2, 4099, 2);
  wide.check({.chunk_size = 1});

  const PrecisionScope precision(Precision::bfloat16);
  wide.check({}, 1e-2);
  HeadInputs(10, 64).check({.chunk_size = 3}, 1e-2);
}

TEST_CASE("linear_cross_entropy adds up its weight's gradient in a library's GEMM too") {
  const HeadInputs head(10, 37);

  set_product_kernel(ProductKernel::cublaslt);
  head.check({.bias = head.bias, .chunk_size = 4});
  set_product_kernel(ProductKernel::automatic);

  if (device().is_cpu()) HeadInputs(2048, 1024, 512).check({.chunk_size = 1024});
}

TEST_CASE("linear_cross_entropy takes tied and frozen weights, and recompute") {
  const HeadInputs head(6, 11);
  const auto tied = [&](const Tensor& ids) {
    return linear_cross_entropy(tanh(embedding(ids, head.weight)), head.weight, ids, {.chunk_size = 4});
  };

  const Tensor logits = linear(tanh(embedding(head.labels, head.weight)), head.weight);
  const Tensor expected = head.results_of(cross_entropy(logits, head.labels))[1];
  const Tensor actual = head.results_of(tied(head.labels))[1];
  CHECK_CLOSE(actual, expected, 1e-5);
  CHECK_EQUAL(head.results_of(recompute(tied, head.labels))[1], actual);

  head.weight.requires_grad_(false);
  head.check({.bias = head.bias});
}

TEST_CASE("linear_cross_entropy keeps no logits, and nothing under NoGrad") {
  const HeadInputs head(64, 128, 2);
  const int64_t before = memory_stats(device()).bytes_in_use;

  const Tensor loss = linear_cross_entropy(head.x, head.weight, head.labels);
  CHECK(memory_stats(device()).bytes_in_use - before < 64 * 128);

  const NoGrad no_grad;
  const Tensor evaluated = linear_cross_entropy(head.x, head.weight, head.labels);
  CHECK(!evaluated.requires_grad());
  CHECK_EQUAL(evaluated, loss.detach());
}

TEST_CASE("linear_cross_entropy refuses what does not fit") {
  const auto [x, weight, bias, labels] = HeadInputs(4, 5);

  CHECK_ERROR(linear_cross_entropy(x, bias, labels), "weight [5] is not [classes, width]");
  CHECK_ERROR(linear_cross_entropy(x, weight.transpose(), labels), "input [2, 2, 8] is not [..., 5]");
  CHECK_ERROR(linear_cross_entropy(x, weight, labels[0]), "needs labels [2, 2], but got [2]");
  CHECK_ERROR(linear_cross_entropy(x, weight, labels.to(DType::float32)), "labels");
  CHECK_ERROR(linear_cross_entropy(x, weight, labels, {.label_smoothing = 2}), "from 0 to 1, but is 2");
  CHECK_ERROR(linear_cross_entropy(x, weight, labels, {.bias = weight[0]}), "bias [8] does not fit");
  CHECK_ERROR(linear_cross_entropy(x, weight, labels, {.chunk_size = 0}), "must be positive, but is 0");
  CHECK_ERROR(linear_cross_entropy(x, weight, labels * 0 + 5).item(), "label 5");
}

}  // namespace
}  // namespace tandem::test
