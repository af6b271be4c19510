#pragma once

#include "settings.h"

namespace tandem::examples {

/// Draws token after token, as if from the start of a line or a document. Bytes are given as text, and other
/// tokens as their ids. All ranks call it, and draw the same.
std::string sample(const dist::Pipeline& pipeline, const Gpt& model, const LanguageModelSettings& settings);

}  // namespace tandem::examples
