#pragma once

#include <tandem/data/internal/row_file.h>

// A dataset of several files.
namespace tandem::detail {

/// Calls `open(i)` for each of `files`, several at a time, since opening waits for the disk, or scans a file
/// to index it. Throws the error of the first file that has one.
void open_together(size_t files, const std::function<void(size_t)>& open);

/// The rows of one or more files with the same fields.
RowFile one_after_another(std::vector<RowFile> files);

}  // namespace tandem::detail
