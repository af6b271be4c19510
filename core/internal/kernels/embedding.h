#pragma once

#include <algorithm>
#include <memory>
#include <span>

#include <tandem/core/internal/kernels/index.h>

namespace tandem::detail {

/// What the backward of a lookup adds to its table's gradient. Each slot of `ids` adds values[bag] *
/// scales[bag] * weights[slot] to the row of its id, unless that is padding or bad. All but `host_ids` are
/// contiguous.
struct RowTerms {
  Tensor ids;
  Tensor values;       ///< float32 [bags, width]
  Tensor scales = {};  ///< optional float32 [bags]
  int64_t padding_id = no_id;
  Tensor host_ids = {};  ///< The same ids on the host, in any layout, if they can be had without a wait.
  Tensor weights = {};   ///< optional float32, one for each slot
  Tensor bags = {};      ///< int32: the bag of each slot. Without it, all bags have the same number.

  int64_t slots_per_bag() const { return ids.numel() / std::max<int64_t>(values.size(0), 1); }
};

/// The slots of a table's terms in the order of their ids, in a form that only its back end knows.
struct SortedSlots {
  virtual ~SortedSlots() = default;
};

/// A table's gradient before it is summed. Its slots are numbered through all the terms in turn.
struct TableTerms {
  static constexpr size_t most_terms = 64;  ///< They travel in a kernel's arguments.

  int64_t rows, width;
  PooledVector<RowTerms> terms = {};
  std::shared_ptr<const SortedSlots> sorted = {};  ///< With this, the ids' values are not read again.

  int64_t slots() const {
    int64_t count = 0;
    for (const RowTerms& term : terms) {
      count += term.ids.numel();
    }
    return count;
  }
};

struct RowSum {
  const TableTerms* table;

  /// Its capacity is min(slots, rows) on a GPU, and just the rows in use on the CPU. If it holds an earlier
  /// sum of these terms, a GPU writes over that.
  RowSparse* out;
};

/// A sum that is written at the rows' own places.
struct RowScatter {
  const TableTerms* table;
  Tensor values;           ///< Like the table. Rows without a gradient are left as they are.
  Tensor names = {};       ///< optional int32, one for each row
  Tensor used_names = {};  ///< Gets the names of the rows that have a gradient, and -1 for the others.
};

/// Row-sparse gradients. The tables of one call share its launches. A row's sum takes its slots in their
/// order, and no bit of it depends on the padding or on the other tables.
class EmbeddingKernels {
 public:
  virtual ~EmbeddingKernels() = default;

  /// Sets each table's `sorted`. Of the terms it needs only the ids and the padding.
  virtual void sort(std::span<TableTerms* const> tables) = 0;

  /// The same, beside the work that is queued next. The ids must not change until the result is dropped,
  /// which must happen before a capture begins or ends.
  virtual std::shared_ptr<void> sort_aside(std::span<TableTerms* const> tables) {
    sort(tables);
    return nullptr;
  }

  // For tables that are sorted.

  virtual void sum(std::span<const RowSum> sums) = 0;
  virtual void scatter(std::span<const RowScatter> sums) = 0;
};

}  // namespace tandem::detail
