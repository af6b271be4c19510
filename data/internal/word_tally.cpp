#include <algorithm>
#include <span>

#include <tandem/data/internal/word_tally.h>

namespace tandem::detail {

void WordTally::add(std::string_view word) {
  // A node of the table, its share of the buckets as they grow, a pointer to sort by, and malloc's own.
  constexpr int64_t entry_bytes = 128;
  constexpr int64_t smallest_table = 64 << 10;

  if (const auto found = table_.find(word); found != table_.end()) {
    ++found->second;
    return;
  }

  if (table_bytes_ > std::max(memory_budget_, smallest_table)) spill();
  table_.emplace(word, 1);
  table_bytes_ += entry_bytes + std::ssize(word);
}

void WordTally::for_each(const CountVisitor& visit) const {
  if (runs_.empty()) {
    for (const auto& [word, count] : table_) {
      visit(word, count);
    }
    return;
  }

  std::vector<WordRun> runs = runs_;
  runs.push_back(table_as_run());
  merge_runs(runs, visit);
}

WordRun WordTally::table_as_run() const {
  std::vector<const decltype(table_)::value_type*> entries;
  entries.reserve(table_.size());

  for (const auto& entry : table_) {
    entries.push_back(&entry);
  }
  std::ranges::sort(entries, [](const auto* a, const auto* b) { return a->first < b->first; });

  return write_run([&](const CountVisitor& write) {
    for (const auto* entry : entries) {
      write(entry->first, entry->second);
    }
  });
}

/// Runs of like length are merged, as the digits of `spills_` carry, so that few are open at a time.
void WordTally::spill() {
  constexpr int64_t merged_at_once = 8;

  runs_.push_back(table_as_run());
  table_.clear();
  table_bytes_ = 0;

  for (int64_t digits = ++spills_; digits % merged_at_once == 0; digits /= merged_at_once) {
    WordRun merged = write_run(
        [&](const CountVisitor& write) { merge_runs(std::span(runs_).last(merged_at_once), write); });

    runs_.resize(runs_.size() - merged_at_once);
    runs_.push_back(std::move(merged));
  }
}

}  // namespace tandem::detail
