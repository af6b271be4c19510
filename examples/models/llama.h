#pragma once

#include <tandem/tandem.h>

namespace tandem::examples {

struct LlamaOptions {
  int64_t vocabulary, width, hidden, heads, key_heads, layers;
};

/// RMSNorm, grouped-query attention with rotary positions, and SwiGLU.
struct LlamaBlock : nn::Module {
  explicit LlamaBlock(const LlamaOptions& options) : options(options) {}

  LlamaOptions options;
  int64_t head_width = options.width / options.heads;

  nn::RMSNorm& attention_norm = add("attention_norm", nn::RMSNorm(options.width, {.eps = 1e-5}));
  nn::Linear& query = projection("query", options.width, options.width);
  nn::Linear& key = projection("key", options.width, options.key_heads* head_width);
  nn::Linear& value = projection("value", options.width, options.key_heads* head_width);
  nn::Linear& out = projection("out", options.width, options.width);

  nn::RMSNorm& mlp_norm = add("mlp_norm", nn::RMSNorm(options.width, {.eps = 1e-5}));
  nn::Linear& gate = projection("gate", options.width, options.hidden);
  nn::Linear& up = projection("up", options.width, options.hidden);
  nn::Linear& down = projection("down", options.hidden, options.width);

  nn::Linear& projection(const std::string& name, int64_t from, int64_t to) {
    return add(name, nn::Linear(from, to, {.bias = false}));
  }

  Tensor attend(const Tensor& x, KeyValueCache* cache) const {
    const auto heads = [&](const Tensor& y) {
      return y.reshape({y.size(0), y.size(1), y.size(2) / head_width, head_width}).transpose(1, 2);
    };
    const Tensor positions = cache ? cache->positions(x.size(1)) : Tensor();

    const Tensor mixed = scaled_dot_product_attention(
        rotary_embedding(heads(query(x)), positions), rotary_embedding(heads(key(x)), positions),
        heads(value(x)), {.is_causal = true, .enable_gqa = true, .cache = cache});
    return out(mixed.transpose(1, 2).reshape(x.shape()));
  }

  Tensor operator()(Tensor x, KeyValueCache* cache = nullptr) const {
    x = x + attend(attention_norm(x), cache);

    const Tensor normed = mlp_norm(x);
    return x + down(silu(gate(normed)) * up(normed));
  }
};

struct Llama : nn::Module {
  nn::Embedding& words;
  nn::ModuleList<LlamaBlock>& blocks;
  nn::RMSNorm& norm;
  nn::Linear& head;

  explicit Llama(const LlamaOptions& options)
      : words(add("words", nn::Embedding(options.vocabulary, options.width))),
        blocks(add("blocks", nn::ModuleList<LlamaBlock>(options.layers, options))),
        norm(add("norm", nn::RMSNorm(options.width, {.eps = 1e-5}))),
        head(add("head", nn::Linear(options.width, options.vocabulary, {.bias = false}))) {}

  /// For generating, give a cache for each block.
  Tensor operator()(const Tensor& ids, std::span<KeyValueCache> caches = {}) const {
    Tensor x = words(ids);
    for (int64_t i = 0; i < blocks.size(); ++i)
      x = blocks[i](x, caches.empty() ? nullptr : &caches[i]);
    return head(norm(x));
  }

  Tensor loss(const Tensor& ids, const Tensor& next_ids) const {
    return cross_entropy((*this)(ids), next_ids);
  }
};

}  // namespace tandem::examples
