#pragma once

#include <tandem/data/tokens.h>

#include "sequences.h"

namespace tandem::examples {

/// Of shards of token ids. At most `held_out` samples are held out, from all over the shards that are named
/// so. Without those they come from the training shards, and are at most one in ten.
Sequences read_token_sequences(const std::string& path, const data::TokenOptions& options, int64_t held_out);

}  // namespace tandem::examples
