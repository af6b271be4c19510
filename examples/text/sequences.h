#pragma once

#include <string>

#include <tandem/data/dataset.h>

namespace tandem::examples {

/// What a language model learns from. A sample is `context` tokens and, as their labels, the token after
/// each. No label is in two samples.
struct Sequences {
  data::Dataset training;
  data::Dataset held_out;
  data::Dataset source;  ///< For the fingerprint.
};

}  // namespace tandem::examples
