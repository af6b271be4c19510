#pragma once

#include "../images/image_testing.h"
#include "kernel_testing.h"

// Runs an op on images, forward and backward.
namespace tandem::test {

using Tensors = std::vector<Tensor>;
using Op = std::function<Tensor(const Tensors&)>;

/// On the device with its channels last, `offset` elements after an aligned address.
inline Tensor placed(const Tensor& images, DType dtype, int64_t offset) {
  const Tensor pixels = images.permute({0, 2, 3, 1});
  const Tensor memory = empty({offset + images.numel()}, here(dtype)).slice(0, offset, INT64_MAX);
  return memory.reshape(pixels.shape()).copy_(pixels).permute({0, 3, 1, 2});
}

/// The output, then the inputs' gradients.
inline Tensors results_of(const Op& op, Tensors inputs) {
  for (Tensor& input : inputs)
    input = input.detach().requires_grad_();

  const Tensor y = op(inputs);
  manual_seed(1);
  y.backward(eighths(y.shape()).to(y.dtype()).to(y.device()));

  Tensors results = {y.detach()};
  for (const Tensor& input : inputs)
    results.push_back(input.grad());
  return results;
}

/// The first input is images, which `op` gets as `dtype`.
inline void compare(const Op& op, const Tensors& expected, Tensors inputs, DType dtype, double tolerance,
                    int64_t offset = 0) {
  INFO(to_string(inputs[0].shape()), " ", to_string(dtype), " at offset ", offset);
  inputs[0] = placed(inputs[0], dtype, offset);
  for (Tensor& input : inputs)
    input = input.to(device());

  const Tensors actual = results_of(op, inputs);
  CHECK(actual[0].dtype() == dtype);

  for (size_t i = 0; i < actual.size(); ++i) {
    INFO("result ", i);
    CHECK_CLOSE(actual[i].to(DType::float32), expected[i], dtype == DType::bfloat16 ? 0x1p-7 : tolerance);
  }
}

inline Tensor fused_batch_norm(const Tensors& in) {
  const Tensor running = zeros({2, in[1].numel()}, in[1].options());
  return batch_norm(in[0], running[0], running[1], in[1], in[2], true, {.activation = Activation::relu});
}

}  // namespace tandem::test
