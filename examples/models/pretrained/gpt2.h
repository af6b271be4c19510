#pragma once

#include "../gpt.h"

namespace tandem::examples {

/// openai-community/gpt2, without its dropout. With 6 layers it is distilbert/distilgpt2.
inline constexpr GptOptions gpt2_options = {.layers = 12,
                                            .width = 768,
                                            .heads = 12,
                                            .context = 1024,
                                            .vocabulary = 50257,
                                            .activation = Activation::gelu_tanh};

/// Reads a stage's part of the weights that `transformers` has saved. Its context may be shorter than theirs.
inline void load_gpt2(Gpt& model, const std::string& path) {
  std::vector<std::string> skip = model.names_elsewhere();
  skip.insert(skip.end(), {"attn.bias", "attn.masked_bias", "lm_head."});  // the causal mask, and a tied copy

  nn::load_weights(model, path,
                   {.rename = {{"transformer.", ""},
                               {"wte.", "tokens."},
                               {"wpe.", "positions."},
                               {"h.", "layers."},
                               {"ln_f.", "norm."},
                               {"ln_", "norm"},
                               {"attn.c_attn.", "self_attn.in_proj_"},
                               {"attn.c_proj", "self_attn.out_proj"},
                               {"mlp.c_fc", "linear1"},
                               {"mlp.c_proj", "linear2"}},
                    .skip = skip,
                    .transposed = {"self_attn", "linear"},
                    .shortened = {"positions"}});
}

}  // namespace tandem::examples
