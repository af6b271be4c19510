#pragma once

#include <optional>
#include <string>

#include <tandem/data/dataset.h>

namespace tandem::data {

struct TokenOptions {
  int64_t context = 1024;          ///< The ids in a sequence.
  int64_t vocabulary = INT32_MAX;  ///< Reading an id that is not below it is an error.
};

/// A sample has two fields of int32 [context]: a sequence, and as its labels the id after each. No label is
/// in two samples, and no sample spans two files.
struct TokenShards {
  Dataset training;

  /// The files with the word "val", "valid" or "validation" in their names, if there are others too.
  std::optional<Dataset> held_out;
};

/// Token ids for a language model, in a file, a folder or a pattern of files: `.npy` arrays of one dimension,
/// or llm.c's `.bin` files. They stay on disk, and a Loader streams them.
TokenShards open_tokens(const std::string& path, const TokenOptions& options = {});

}  // namespace tandem::data
