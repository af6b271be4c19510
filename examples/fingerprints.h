#pragma once

#include <tandem/distributed/checkpoint.h>

#include "settings.h"
#include "text/sequences.h"

// What a resumed run must share with the saved one, beyond the shapes of its weights and its loaders' data.
// Flags whose values a checkpoint would override, such as `--lr`, are noted too, for a warning.
namespace tandem::examples {

dist::Fingerprints fingerprints_of(const AutoencoderSettings& settings);
dist::Fingerprints fingerprints_of(const ClickModelSettings& settings);
dist::Fingerprints fingerprints_of(const ImageClassifierSettings& settings);
dist::Fingerprints fingerprints_of(const LanguageModelSettings& settings, const Sequences& sequences);
dist::Fingerprints fingerprints_of(const SharedEmbeddingSettings& settings, const TextTask& task);

}  // namespace tandem::examples
