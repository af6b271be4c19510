#pragma once

#include <tandem/core/tensor.h>

namespace tandem::detail {

/// The tensors of an attention, or their gradients. All are [batch, heads, length, width], of one floating
/// dtype. Their rows are contiguous, and the other strides are free.
struct AttentionTensors {
  Tensor query, key, value, out;
};

/// out = softmax(scale * query @ key^T) @ value. The width is not 0, and if there are queries there are keys.
/// With bfloat16, the softmax may be rounded to that before it is multiplied.
struct Attention : AttentionTensors {
  float scale = 1;
  bool is_causal = false;  ///< Query i sees only the keys 0 to i.

  /// Written by forward: float32 [batch, heads, queries, 2], each query's Normalizer in the back end's units.
  Tensor normalizers;
};

/// FlashAttention: neither pass stores all scores of a head.
class AttentionKernels {
 public:
  virtual ~AttentionKernels() = default;

  virtual void forward(const Attention& attention) = 0;

  /// Reads `grads.out`, and writes the other three.
  virtual void backward(const AttentionTensors& grads, const Attention& attention) = 0;
};

}  // namespace tandem::detail
