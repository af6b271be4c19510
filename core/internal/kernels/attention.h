#pragma once

#include <tandem/core/internal/kernels/random.h>

namespace tandem::detail {

/// The tensors of an attention, or their gradients. All are [batch, heads, length, width], of one floating
/// dtype. Their rows are contiguous, and the other strides are free. Neighbouring heads of the queries may
/// share one head of the keys and values.
struct AttentionTensors {
  Tensor query, key, value, out;

  /// Optional float32 [batch, heads, queries, keys] with any strides, added to the scores. Its gradient is
  /// contiguous, and zero to begin with.
  Tensor mask = {};

  int64_t heads_per_key() const { return key.size(1) == 0 ? 1 : query.size(1) / key.size(1); }
};

/// out = softmax(scale * query @ key^T) @ value. The width is not 0, and if there are queries there are keys.
/// With bfloat16, the softmax may be rounded to that before it is multiplied. A query that sees no key gets
/// zeros.
struct Attention : AttentionTensors {
  float scale = 1;
  bool is_causal = false;  ///< Query i sees only the keys 0 to i.

  /// Written by forward: float32 [batch, heads, queries, 2], each query's Normalizer in the back end's units.
  Tensor normalizers;

  Dropout dropout = {};  ///< Of the softmax, if it has keys.

  /// For a cache, and only in forward: an int64 scalar. Only so many of the keys exist, and the queries
  /// belong to the last of those.
  Tensor key_count = {};
};

/// FlashAttention: neither pass stores all scores of a head.
class AttentionKernels {
 public:
  virtual ~AttentionKernels() = default;

  virtual void forward(const Attention& attention) = 0;

  /// Reads `grads.out`, and writes the others.
  virtual void backward(const AttentionTensors& grads, const Attention& attention) = 0;
};

}  // namespace tandem::detail
