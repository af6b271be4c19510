#pragma once

#include <tandem/autograd/ops.h>
#include <tandem/nn/activations.h>
#include <tandem/nn/containers.h>

// Names, weight layouts and initial distributions are PyTorch's.
namespace tandem::nn {

struct LinearOptions {
  bool bias = true;
  Activation activation = Activation::none;  ///< Fused into the product.
};

class Linear : public Observable {
 public:
  Linear(int64_t in_features, int64_t out_features, const LinearOptions& options = {});
  Tensor operator()(const Tensor& x) const;

  Tensor& weight;  ///< [out_features, in_features]
  Tensor& bias;    ///< [out_features], or undefined

 private:
  Activation activation_;
};

/// Normalises the last dimension.
class LayerNorm : public Observable {
 public:
  explicit LayerNorm(int64_t width, const LayerNormOptions& options = {});
  Tensor operator()(const Tensor& x) const;
  NormalizedSum of_sum(const Tensor& a, const Tensor& b) const;  ///< See `add_layer_norm`.

  Tensor& weight;  ///< [width]
  Tensor& bias;    ///< [width]

 private:
  LayerNormOptions options_;
};

class RMSNorm : public Observable {
 public:
  explicit RMSNorm(int64_t width, const RMSNormOptions& options = {});
  Tensor operator()(const Tensor& x) const;
  NormalizedSum of_sum(const Tensor& a, const Tensor& b) const;

  Tensor& weight;  ///< [width]

 private:
  RMSNormOptions options_;
};

struct MultiheadAttentionOptions {
  double dropout = 0;  ///< Of the softmax, in training.
};

/// Attention over [batch, length, width], in which each head takes an equal part of the width. A mask is
/// [queries, keys], or has the four dimensions [batch, heads, queries, keys], of which any may be 1. It is
/// true where a key is seen, so the opposite of the masks of PyTorch's layer.
class MultiheadAttention : public Observable {
 public:
  MultiheadAttention(int64_t width, int64_t heads, const MultiheadAttentionOptions& options = {});

  Tensor operator()(const Tensor& x, const AttentionOptions& options = {}) const;

  /// Cross-attention.
  Tensor operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                    const AttentionOptions& options = {}) const;

  Tensor& in_proj_weight;  ///< [3 * width, width]: for queries, keys and values
  Tensor& in_proj_bias;    ///< [3 * width]
  Linear& out_proj;

 private:
  void check_input(const char* role, const Tensor& x) const;
  AttentionOptions completed(AttentionOptions options) const;

  int64_t heads_;
  double dropout_;
  uint64_t identity_;
};

/// Rows are drawn from N(0, 1), and the padding row is zero.
class Embedding : public Observable {
 public:
  Embedding(int64_t rows, int64_t width, const EmbeddingOptions& options = {});
  Tensor operator()(const Tensor& ids) const;

  Tensor& weight;  ///< [rows, width]

 private:
  EmbeddingOptions options_;
};

/// An Embedding that pools each bag, of ids [bags, length] or of any length, without storing the rows.
class EmbeddingBag : public Observable {
 public:
  EmbeddingBag(int64_t rows, int64_t width, const EmbeddingBagOptions& options = {});
  Tensor operator()(const Tensor& ids) const;
  Tensor operator()(const Bags& bags) const;

  Tensor& weight;  ///< [rows, width]

 private:
  EmbeddingBagOptions options_;
};

}  // namespace tandem::nn
