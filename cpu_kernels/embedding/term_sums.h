#pragma once

#include <tandem/core/internal/kernels/embedding.h>

#include "../parallel.h"
#include "id_sort.h"

namespace tandem::detail::cpu {

/// Each slot is the source of its pair.
struct SortedPairs final : SortedSlots {
  explicit SortedPairs(const TableTerms& table);

  IdSort pairs;
};

/// The distinct rows of a table's sorted terms, each summed on demand.
class TermSums {
 public:
  explicit TermSums(const TableTerms& table);

  int64_t rows() const { return pairs_.first_group_from(pairs_.size()); }
  int64_t id(int64_t row) const { return pairs_.id(pairs_.start(row)); }

  /// out[0, count) = the columns from `column` on of a row's sum. It prefetches for the rows that follow.
  void sum(float* out, int64_t row, int64_t column, int64_t count) const;

  /// Calls `function(begin, end)` on ranges of rows. Threads share the slots evenly, not the rows: a few
  /// frequent ids hold most of the slots.
  template <class Function>
  void share_rows(int64_t slot_work, const Function& function) const {
    parallel_for(pairs_.size(), slot_work, [&](int64_t begin, int64_t end) {
      function(pairs_.first_group_from(begin), pairs_.first_group_from(end));
    });
  }

 private:
  struct Source {
    const float* values;
    float weight;
  };

  const IdSort& pairs_;
  Tensor memory_;
  Source* sources_;  ///< In the order of the pairs, with the last repeated for the prefetches.
};

}  // namespace tandem::detail::cpu
