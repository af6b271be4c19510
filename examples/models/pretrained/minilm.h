#pragma once

#include <tandem/tandem.h>

namespace tandem::examples {

/// sentence-transformers/all-MiniLM-L6-v2, a BERT, without its dropout.
struct MiniLm : nn::Module {
  static constexpr int64_t vocabulary = 30522, width = 384, heads = 12;

  struct Layer : nn::Module {
    nn::Linear& query = add("query", nn::Linear(width, width));
    nn::Linear& key = add("key", nn::Linear(width, width));
    nn::Linear& value = add("value", nn::Linear(width, width));
    nn::Linear& mix = add("mix", nn::Linear(width, width));
    nn::LayerNorm& mix_norm = add("mix_norm", nn::LayerNorm(width, {.eps = 1e-12}));
    nn::Linear& up = add("up", nn::Linear(width, 4 * width));
    nn::Linear& down = add("down", nn::Linear(4 * width, width));
    nn::LayerNorm& norm = add("norm", nn::LayerNorm(width, {.eps = 1e-12}));

    Tensor operator()(Tensor x, const Tensor& mask) const {
      const auto heads_of = [&](const nn::Linear& projection) {
        return projection(x).reshape({x.size(0), x.size(1), heads, width / heads}).transpose(1, 2);
      };
      const Tensor attended =
          scaled_dot_product_attention(heads_of(query), heads_of(key), heads_of(value), {.mask = mask});

      x = mix_norm(x + mix(attended.transpose(1, 2).reshape(x.shape())));
      return norm(x + down(gelu(up(x))));
    }
  };

  nn::Embedding& words = add("word_embeddings", nn::Embedding(vocabulary, width, {.padding_id = 0}));
  nn::Embedding& positions = add("position_embeddings", nn::Embedding(512, width));
  nn::Embedding& types = add("token_type_embeddings", nn::Embedding(2, width));
  nn::LayerNorm& norm = add("LayerNorm", nn::LayerNorm(width, {.eps = 1e-12}));
  nn::ModuleList<Layer>& layers = add("layer", nn::ModuleList<Layer>(6));

  void load_pretrained(const std::string& path) {
    nn::load_weights(*this, load(path),
                     {.rename = {{"embeddings.word", "word"},
                                 {"embeddings.position", "position"},
                                 {"embeddings.token", "token"},
                                 {"embeddings.Layer", "Layer"},
                                 {"encoder.", ""},
                                 {"attention.self.", ""},
                                 {"attention.output.dense", "mix"},
                                 {"attention.output.LayerNorm", "mix_norm"},
                                 {"intermediate.dense", "up"},
                                 {"output.dense", "down"},
                                 {"output.LayerNorm", "norm"}},
                      .skip = {"pooler", "position_ids"}});
  }

  /// A vector of length 1 for each sentence of ids [batch, length], which is padded with 0.
  Tensor operator()(const Tensor& ids) const {
    const Tensor is_word = ids != 0;
    Tensor x = norm(words(ids) + types.weight[0] + positions(arange(ids.size(1), ids.device())));

    for (const Layer& layer : layers)
      x = layer(x, is_word.unsqueeze(1).unsqueeze(1));
    return normalize(sum(where(is_word.unsqueeze(2), x, 0), {1}));
  }

  /// Contrastive: each sentence must find its own partner among those of the batch.
  Tensor loss(const Tensor& ids, const Tensor& partners) const {
    const Tensor scores = 20 * matmul((*this)(ids), (*this)(partners).transpose());
    return cross_entropy(scores, arange(ids.size(0), ids.device()));
  }
};

}  // namespace tandem::examples
