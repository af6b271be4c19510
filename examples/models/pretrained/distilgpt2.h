#pragma once

#include <tandem/tandem.h>

namespace tandem::examples {

/// distilbert/distilgpt2, without its dropout.
struct DistilGpt2 : nn::Module {
  static constexpr int64_t vocabulary = 50257, width = 768, layers = 6;

  struct Block : nn::Module {
    nn::LayerNorm& ln_1 = add("ln_1", nn::LayerNorm(width));
    nn::MultiheadAttention& attn = add("attn", nn::MultiheadAttention(width, 12));
    nn::LayerNorm& ln_2 = add("ln_2", nn::LayerNorm(width));
    nn::Sequential& mlp = add(
        "mlp", nn::Sequential{nn::Linear(width, 4 * width), nn::GELUTanh(), nn::Linear(4 * width, width)});

    Tensor operator()(Tensor x, KeyValueCache* cache) const {
      x = x + attn(ln_1(x), {.is_causal = true, .cache = cache});
      return x + mlp(ln_2(x));
    }
  };

  nn::Embedding& wte = add("wte", nn::Embedding(vocabulary, width));
  nn::Embedding& wpe = add("wpe", nn::Embedding(1024, width));
  nn::ModuleList<Block>& h = add("h", nn::ModuleList<Block>(layers));
  nn::LayerNorm& ln_f = add("ln_f", nn::LayerNorm(width));

  void load_pretrained(const std::string& path) {
    nn::load_weights(*this, load(path),
                     {.rename = {{"transformer.", ""},
                                 {"c_attn.", "in_proj_"},
                                 {"attn.c_proj", "attn.out_proj"},
                                 {"c_fc", "0"},
                                 {"c_proj", "2"}},
                      .skip = {"attn.bias"},
                      .transposed = {"attn", "mlp"}});
  }

  /// The logits for ids [batch, length]. For generating, give a cache for each layer.
  Tensor operator()(const Tensor& ids, std::span<KeyValueCache> caches = {}) const {
    const int64_t length = ids.size(1);
    Tensor x = wte(ids) + wpe(caches.empty() ? arange(length, ids.device()) : caches[0].positions(length));

    for (int64_t i = 0; i < layers; ++i)
      x = h[i](x, caches.empty() ? nullptr : &caches[i]);
    return linear(ln_f(x), wte.weight);
  }

  Tensor loss(const Tensor& ids, const Tensor& next_ids) const {
    return cross_entropy((*this)(ids), next_ids);
  }
};

}  // namespace tandem::examples
