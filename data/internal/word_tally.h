#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include <tandem/data/internal/dictionary.h>
#include <tandem/data/internal/word_run.h>

namespace tandem::detail {

/// Exact counts in bounded memory. Whenever its table is full, it is written out as a sorted run, and runs
/// are merged as in an external sort.
class WordTally {
 public:
  explicit WordTally(int64_t memory_budget) : memory_budget_(memory_budget) {}

  void add(std::string_view word);

  /// Visits each word once, in no particular order.
  void for_each(const CountVisitor& visit) const;

 private:
  WordRun table_as_run() const;
  void spill();

  int64_t memory_budget_;
  TextMap<int64_t> table_;
  int64_t table_bytes_ = 0;

  std::vector<WordRun> runs_;  ///< The longest first.
  int64_t spills_ = 0;
};

}  // namespace tandem::detail
