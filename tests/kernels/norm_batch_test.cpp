#include "conv_testing.h"

using namespace tandem;
using namespace tandem::test;

namespace {

Tensor batch_norm_by_simple_ops(const Tensors& in) {
  const Tensor centred = in[0] - mean(in[0], {0, 2, 3}, true);
  const Tensor deviation = sqrt(mean(centred * centred, {0, 2, 3}, true) + 1e-5);
  return relu(centred / deviation * in[1].reshape({-1, 1, 1}) + in[2].reshape({-1, 1, 1}));
}

}  // namespace

TEST_CASE("BatchNorm within one block and over many, with packed, ragged and unaligned channels") {
  for (const Shape& shape :
       {Shape{5, 1, 23, 19}, Shape{3, 8, 1, 3}, Shape{2, 37, 9, 7}, Shape{3, 72, 11, 9}}) {
    manual_seed(2);
    const Tensors inputs = {eighths(shape), rand({shape[1]}) + 0.5, randn({shape[1]})};
    const Tensors expected = results_of(batch_norm_by_simple_ops, inputs);

    for (const DType dtype : floating_dtypes)
      compare(fused_batch_norm, expected, inputs, dtype, 2e-5);
    compare(fused_batch_norm, expected, inputs, DType::float32, 2e-5, 1);
  }
}

TEST_CASE("BatchNorm's variance does not cancel away under a large mean") {
  const Tensor x = eighths({600, 4});
  nn::BatchNorm near(4, {.momentum = 1});
  nn::BatchNorm far(4, {.momentum = 1});
  far.to(test::device());

  near(x);
  far((x + 10'000).to(test::device()));
  CHECK_CLOSE(far.running_var, near.running_var, 1e-5);
}
