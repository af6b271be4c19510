#pragma once

#include "models/gpt.h"

namespace tandem::examples {

/// For `--init`: `path` is the safetensors file of one of Hugging Face's GPT-2 models, or its folder.
void load_first_weights(Gpt& model, const std::string& path);

}  // namespace tandem::examples
