#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string_view>

#include <tandem/data/internal/scratch_file.h>

namespace tandem::detail {

using CountVisitor = std::function<void(std::string_view word, int64_t count)>;

/// Words with their counts, sorted, on disk.
struct WordRun {
  std::shared_ptr<const ScratchFile> file;
  int64_t bytes = 0;
};

/// Of the words that `produce` passes to its argument, in sorted order.
WordRun write_run(const std::function<void(const CountVisitor& write)>& produce);

/// Visits each word once, in sorted order, with the sum of its counts.
void merge_runs(std::span<const WordRun> runs, const CountVisitor& visit);

}  // namespace tandem::detail
