#pragma once

#include <cmath>
#include <string>

#include <tandem/tandem.h>

#include "gpt_layer.h"

namespace tandem::examples {

struct GptOptions {
  int64_t layers = 4;
  int64_t width = 128;
  int64_t heads = 4;
  int64_t context = 64;  ///< The longest sequence.
  uint64_t seed = 0;
};

/// A GPT over bytes, whose output layer is its table of tokens, or one stage of it. A stage holds only its
/// own parameters, with the names and first values that they have in the whole model.
class Gpt : public nn::Module {
 public:
  static constexpr int64_t vocabulary = 256;
  static constexpr int64_t no_label = -100;  ///< For a position that should not count.

  explicit Gpt(const GptOptions& options, int stage = 0, int stages = 1) : options_(options) {
    if (stage < 0 || stage >= stages || stages > options.layers) {
      throw Error("Gpt: cannot make stage " + std::to_string(stage) + " of " + std::to_string(stages) +
                  " from " + std::to_string(options.layers) + " layers");
    }
    const bool is_first = stage == 0;
    const bool is_last = stage == stages - 1;
    const auto first_layer_of = [&](int index) { return options.layers * index / stages; };

    if (is_first || is_last) tokens_ = &add("tokens", nn::Embedding(vocabulary, options.width));
    if (is_first) positions_ = &add("positions", nn::Embedding(options.context, options.width));
    layers_ = &add("layers", GptLayers({options.width, options.heads}, first_layer_of(stage),
                                       first_layer_of(stage + 1)));
    if (is_last) norm_ = &add("norm", nn::LayerNorm(options.width));

    initialize();
  }

  /// The first stage takes bytes [batch, length] of any integer dtype, and the last gives logits
  /// [batch, length, 256]. What passes between stages is float32 [batch, length, width].
  Tensor operator()(const Tensor& input) const {
    const Tensor x = (*layers_)(positions_ ? embed(input) : input);
    return norm_ ? linear((*norm_)(x), tokens_->weight) : x;
  }

  /// What the first and the last stage both hold. It is empty in the others.
  NamedTensors tied_parameters() const { return tokens_ ? tokens_->parameters("tokens") : NamedTensors(); }

  /// The mean over those `labels` [batch, length] that count.
  static Tensor loss(const Tensor& logits, const Tensor& labels) {
    return cross_entropy(logits.reshape({labels.numel(), vocabulary}),
                         as_ids(labels).reshape({labels.numel()}), {.ignore_index = no_label});
  }

  /// How many do, on their device.
  static Tensor count(const Tensor& labels) { return sum(as_ids(labels) != no_label); }

 private:
  static Tensor as_ids(const Tensor& bytes) {
    return bytes.dtype() == DType::uint8 ? bytes.to(DType::int32) : bytes;
  }

  Tensor embed(const Tensor& bytes) const {
    if (bytes.dim() != 2 || bytes.size(1) > options_.context) {
      throw Error("Gpt: the input " + to_string(bytes.shape()) + " is not [batch, at most " +
                  std::to_string(options_.context) + " bytes]");
    }
    return (*tokens_)(as_ids(bytes)) + positions_->weight.slice(0, 0, bytes.size(1));
  }

  /// GPT-2's first weights. Each matrix has a random stream of its own, so it does not matter what else the
  /// stage holds.
  void initialize() {
    const NoGrad no_grad;

    for (const auto& [name, parameter] : parameters()) {
      if (name.ends_with("bias")) parameter.fill_(0);
      if (parameter.dim() != 2) continue;

      const bool feeds_residual = name.ends_with("out_proj.weight") || name.ends_with("linear2.weight");
      const double deviation = feeds_residual ? 0.02 / std::sqrt(2.0 * options_.layers) : 0.02;
      parameter.copy_(Generator(seed_of(name)).normal(parameter.shape(), 0, deviation));
    }
  }

  uint64_t seed_of(const std::string& name) const {
    uint64_t seed = options_.seed;
    for (const char letter : name) {
      seed = seed * 131 + letter;
    }
    return seed;
  }

  GptOptions options_;
  const nn::Embedding* tokens_ = nullptr;
  const nn::Embedding* positions_ = nullptr;
  const GptLayers* layers_ = nullptr;
  const nn::LayerNorm* norm_ = nullptr;
};

}  // namespace tandem::examples
