#pragma once

#include <string>
#include <string_view>

#include <tandem/data/dataset.h>

// Text as a language model over bytes sees it.
namespace tandem::examples {

/// A sample is `context` bytes and, as their labels, the byte after each. No label is in two samples.
struct ByteSequences {
  data::Dataset training;
  data::Dataset held_out;  ///< Up to 256 samples from all over the text, and at most one in ten.
  data::Dataset bytes;     ///< The whole text, a byte to a row.
};

/// Of the file's bytes as they are, or with no `path`, of WordNet's glosses, one on each line.
ByteSequences read_byte_sequences(const std::string& path, int64_t context);

/// `bytes` with U+FFFD in place of control characters and of all that is not UTF-8.
std::string printable(std::string_view bytes);

}  // namespace tandem::examples
