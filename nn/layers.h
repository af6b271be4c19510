#pragma once

#include <functional>
#include <string>
#include <vector>

#include <tandem/autograd/ops.h>
#include <tandem/nn/module.h>

// Names, weight layouts and initial distributions are PyTorch's.
namespace tandem::nn {

struct LinearOptions {
  bool bias = true;
  Activation activation = Activation::none;  ///< Fused into the product.
};

class Linear : public Module {
 public:
  Linear(int64_t in_features, int64_t out_features, const LinearOptions& options = {});
  Tensor operator()(const Tensor& x) const;

  Tensor& weight;  ///< [out_features, in_features]
  Tensor& bias;    ///< [out_features], or undefined

 private:
  Activation activation_;
};

class ReLU : public Module {
 public:
  Tensor operator()(const Tensor& x) const { return relu(x); }
};

class GELU : public Module {
 public:
  Tensor operator()(const Tensor& x) const { return gelu(x); }
};

/// Normalises the last dimension.
class LayerNorm : public Module {
 public:
  explicit LayerNorm(int64_t width, const LayerNormOptions& options = {});
  Tensor operator()(const Tensor& x) const;

  Tensor& weight;  ///< [width]
  Tensor& bias;    ///< [width]

 private:
  LayerNormOptions options_;
};

/// Self-attention over x [batch, length, width], in which each head takes an equal part of the width.
class MultiheadAttention : public Module {
 public:
  MultiheadAttention(int64_t width, int64_t heads);
  Tensor operator()(const Tensor& x, const AttentionOptions& options = {}) const;

  Tensor& in_proj_weight;  ///< [3 * width, width]: for queries, keys and values
  Tensor& in_proj_bias;    ///< [3 * width]
  Linear& out_proj;

 private:
  int64_t heads_;
};

/// Rows are drawn from N(0, 1), and the padding row is zero.
class Embedding : public Module {
 public:
  Embedding(int64_t rows, int64_t width, const EmbeddingOptions& options = {});
  Tensor operator()(const Tensor& ids) const;

  Tensor& weight;  ///< [rows, width]

 private:
  EmbeddingOptions options_;
};

/// An Embedding that pools each bag of ids [bags, length] without storing the rows.
class EmbeddingBag : public Module {
 public:
  EmbeddingBag(int64_t rows, int64_t width, const EmbeddingBagOptions& options = {});
  Tensor operator()(const Tensor& ids) const;

  Tensor& weight;  ///< [rows, width]

 private:
  EmbeddingBagOptions options_;
};

/// Applies modules one after another. They are named "0", "1" and so on.
class Sequential : public Module {
 public:
  template <class... Layers>
  explicit Sequential(Layers... layers) {
    (append(std::move(layers)), ...);
  }

  template <class Layer>
  Layer& append(Layer layer) {
    Layer& added = add(std::to_string(steps_->size()), std::move(layer));
    steps_->emplace_back(std::ref(added));
    return added;
  }

  Tensor operator()(Tensor x) const;

 private:
  using SequentialSteps = std::vector<std::function<Tensor(const Tensor&)>>;
  detail::UniqueState<SequentialSteps> steps_ = std::make_unique<SequentialSteps>();
};

}  // namespace tandem::nn
