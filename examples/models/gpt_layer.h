#pragma once

#include <span>
#include <string>
#include <vector>

#include <tandem/tandem.h>

namespace tandem::examples {

/// The residual stream as two terms, so that the kernel of the next norm can add them.
struct Residual {
  Tensor stream;
  Tensor branch = {};

  /// In bfloat16 the stream is so too, or each sum would convert its branch.
  static Residual of(const Tensor& x) {
    return {precision() == Precision::bfloat16 ? x.to(DType::bfloat16) : x};
  }

  Tensor sum() const { return branch.defined() ? stream + branch : stream; }
};

/// It has the names of PyTorch's TransformerEncoderLayer, with `norm_first` and GELU.
struct GptLayer : nn::Module {
  nn::LayerNorm& norm1;
  nn::MultiheadAttention& self_attn;
  nn::LayerNorm& norm2;
  nn::Linear& linear1;
  nn::Linear& linear2;

  GptLayer(int64_t width, int64_t heads, Activation activation = Activation::gelu)
      : norm1(add("norm1", nn::LayerNorm(width))),
        self_attn(add("self_attn", nn::MultiheadAttention(width, heads))),
        norm2(add("norm2", nn::LayerNorm(width))),
        linear1(add("linear1", nn::Linear(width, 4 * width, {.activation = activation}))),
        linear2(add("linear2", nn::Linear(4 * width, width))) {}

  Residual operator()(const Residual& x, KeyValueCache* cache = nullptr) const {
    const auto [input, for_attention] = norm1.of_sum(x.stream, x.branch);
    const auto [attended, for_mlp] =
        norm2.of_sum(input, self_attn(for_attention, {.is_causal = true, .cache = cache}));
    return {attended, linear2(linear1(for_mlp))};
  }

  Tensor operator()(const Tensor& x) const { return (*this)(Residual::of(x)).sum(); }
};

struct GptLayersOptions {
  int64_t width, heads;
  Activation activation = Activation::gelu;
  bool recomputes = false;  ///< Keeps only each layer's input for backward.
};

/// The layers [begin, end), named by their numbers in the whole model.
class GptLayers : public nn::Module {
 public:
  GptLayers(const GptLayersOptions& options, int64_t begin, int64_t end) : recomputes_(options.recomputes) {
    for (int64_t number = begin; number < end; ++number) {
      layers_.push_back(
          &add(std::to_string(number), GptLayer(options.width, options.heads, options.activation)));
    }
  }

  /// For generating, give a cache for each layer.
  Tensor operator()(const Tensor& input, std::span<KeyValueCache> caches = {}) const {
    Residual x = Residual::of(input);

    for (size_t i = 0; i < layers_.size(); ++i) {
      KeyValueCache* cache = caches.empty() ? nullptr : &caches[i];
      x = recomputes_ && !cache ? Residual{recompute(*layers_[i], x.stream)} : (*layers_[i])(x, cache);
    }
    return x.sum();
  }

 private:
  std::vector<const GptLayer*> layers_;
  bool recomputes_;
};

}  // namespace tandem::examples
