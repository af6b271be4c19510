#pragma once

#include <tandem/tandem.h>

namespace tandem::examples {

/// It has the names of PyTorch's TransformerEncoderLayer, with `norm_first` and GELU.
struct GptLayer : nn::Module {
  nn::LayerNorm& norm1;
  nn::MultiheadAttention& self_attn;
  nn::LayerNorm& norm2;
  nn::Linear& linear1;
  nn::Linear& linear2;

  GptLayer(int64_t width, int64_t heads)
      : norm1(add("norm1", nn::LayerNorm(width))),
        self_attn(add("self_attn", nn::MultiheadAttention(width, heads))),
        norm2(add("norm2", nn::LayerNorm(width))),
        linear1(add("linear1", nn::Linear(width, 4 * width))),
        linear2(add("linear2", nn::Linear(4 * width, width))) {}

  Tensor operator()(Tensor x) const {
    x = x + self_attn(norm1(x), {.is_causal = true});
    return x + linear2(gelu(linear1(norm2(x))));
  }
};

}  // namespace tandem::examples
