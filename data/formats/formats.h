#pragma once

#include <tandem/data/internal/row_file.h>

// docs/formats.md describes each of these, with its limits.
namespace tandem::detail {

/// NumPy's format, plain or in gzip, as one field.
RowFile open_npy(const std::string& path, const OpenContext& context = {});

/// CSV or TSV, plain or in gzip, as one float32 field with an element for each column.
RowFile open_csv(const std::string& path, const OpenContext& context = {});

/// For each of those columns, the place and text of its first integer that float32 rounds, or "".
std::vector<std::string> rounded_integers(const std::string& path, const data::TableOptions& options);

/// A field for each tensor, in the order of their names.
RowFile open_safetensors(const std::string& path, const OpenContext& context = {});

/// MNIST's format, plain or in gzip, as one field.
RowFile open_idx(const std::string& path, const OpenContext& context = {});

/// An image, uint8 [3, 32, 32], and an int64 label.
RowFile open_cifar10(const std::string& path, const OpenContext& context = {});

/// llm.c's token ids, one to a row.
RowFile open_llmc(const std::string& path, const OpenContext& context = {});

/// Whether a file begins as one of those.
bool is_from_llmc(const std::string& path);

}  // namespace tandem::detail
