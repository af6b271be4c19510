#pragma once

#include <string>
#include <string_view>

#include "sequences.h"

// Text as a language model over bytes sees it.
namespace tandem::examples {

/// Of the file's bytes as they are, or with no `path`, of WordNet's glosses, one on each line. Up to 256
/// samples from all over the text are held out, and at most one in ten.
Sequences read_byte_sequences(const std::string& path, int64_t context);

/// `bytes` with U+FFFD in place of control characters and of all that is not UTF-8.
std::string printable(std::string_view bytes);

}  // namespace tandem::examples
