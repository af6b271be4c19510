#pragma once

#include <cmath>
#include <span>
#include <string>
#include <vector>

#include <tandem/tandem.h>

#include "gpt_layer.h"

namespace tandem::examples {

struct GptOptions {
  int64_t layers = 4;
  int64_t width = 128;
  int64_t heads = 4;
  int64_t context = 64;  ///< The longest sequence.
  uint64_t seed = 0;
  int64_t vocabulary = 256;
  Activation activation = Activation::gelu;
  bool recomputes = false;  ///< Each layer keeps only its input for backward.
};

/// A GPT whose output layer is its table of tokens, or one stage of it. A stage holds only its own
/// parameters, with the names and first values that they have in the whole model.
class Gpt : public nn::Module {
 public:
  static constexpr int64_t no_label = -100;  ///< For a position that should not count.

  explicit Gpt(const GptOptions& options, int stage = 0, int stages = 1) : options_(options) {
    if (stage < 0 || stage >= stages || stages > options.layers) {
      throw Error("Gpt: cannot make stage " + std::to_string(stage) + " of " + std::to_string(stages) +
                  " from " + std::to_string(options.layers) + " layers");
    }
    const bool is_first = stage == 0;
    const bool is_last = stage == stages - 1;
    first_layer_ = options.layers * stage / stages;
    end_layer_ = options.layers * (stage + 1) / stages;

    if (is_first || is_last) tokens_ = &add("tokens", nn::Embedding(options.vocabulary, options.width));
    if (is_first) positions_ = &add("positions", nn::Embedding(options.context, options.width));
    layers_ = &add("layers", GptLayers({options.width, options.heads, options.activation, options.recomputes},
                                       first_layer_, end_layer_));
    if (is_last) norm_ = &add("norm", nn::LayerNorm(options.width));

    initialize();
  }

  /// The first stage takes ids [batch, length] of any integer dtype. Each gives [batch, length, width], which
  /// on the last is the input of the output layer. For generating, give a cache for each of its layers.
  Tensor hidden(const Tensor& input, std::span<KeyValueCache> caches = {}) const {
    const Tensor x = (*layers_)(positions_ ? embed(input, caches) : input, caches);
    return norm_ ? (*norm_)(x) : x;
  }

  /// On the last stage, the output layer: logits [..., vocabulary]. The others pass `states` on.
  Tensor head(const Tensor& states) const { return norm_ ? linear(states, tokens_->weight) : states; }

  Tensor operator()(const Tensor& input, std::span<KeyValueCache> caches = {}) const {
    return head(hidden(input, caches));
  }

  /// The mean over those `labels` [batch, length] that count.
  static Tensor loss(const Tensor& logits, const Tensor& labels) {
    return cross_entropy(logits.reshape({labels.numel(), logits.size(-1)}),
                         as_ids(labels).reshape({labels.numel()}), {.ignore_index = no_label});
  }

  /// `loss(head(states), labels)`, without ever holding all the logits.
  Tensor head_loss(const Tensor& states, const Tensor& labels) const {
    return linear_cross_entropy(states, tokens_->weight, as_ids(labels), {.ignore_index = no_label});
  }

  /// How many labels count, on their device.
  static Tensor count(const Tensor& labels) { return sum(as_ids(labels) != no_label); }

  /// For a Pipeline. It refers to this model.
  dist::Stage stage() const {
    return {.forward = [this](const Tensor& input) { return hidden(input); },
            .loss = [this](const Tensor& states, const Tensor& labels) { return head_loss(states, labels); }};
  }

  const GptOptions& options() const { return options_; }

  /// What the first and the last stage both hold. It is empty in the others.
  NamedTensors tied_parameters() const { return tokens_ ? tokens_->parameters("tokens") : NamedTensors(); }

  /// How the names of the parameters that only other stages hold begin.
  std::vector<std::string> names_elsewhere() const {
    std::vector<std::string> names;
    if (!tokens_) names.emplace_back("tokens.");
    if (!positions_) names.emplace_back("positions.");
    if (!norm_) names.emplace_back("norm.");

    for (int64_t layer = 0; layer < options_.layers; ++layer) {
      if (layer < first_layer_ || layer >= end_layer_)
        names.push_back("layers." + std::to_string(layer) + ".");
    }
    return names;
  }

 private:
  static Tensor as_ids(const Tensor& ids) { return ids.dtype() == DType::uint8 ? ids.to(DType::int32) : ids; }

  Tensor embed(const Tensor& ids, std::span<KeyValueCache> caches) const {
    if (ids.dim() != 2 || ids.size(1) > options_.context) {
      throw Error("Gpt: the input " + to_string(ids.shape()) + " is not [batch, at most " +
                  std::to_string(options_.context) + " tokens]");
    }

    const Tensor tokens = (*tokens_)(as_ids(ids));
    if (caches.empty()) return tokens + positions_->weight.slice(0, 0, ids.size(1));
    return tokens + (*positions_)(caches[0].positions(ids.size(1)));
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
  int64_t first_layer_, end_layer_;
  const nn::Embedding* tokens_ = nullptr;
  const nn::Embedding* positions_ = nullptr;
  const GptLayers* layers_ = nullptr;
  const nn::LayerNorm* norm_ = nullptr;
};

}  // namespace tandem::examples
