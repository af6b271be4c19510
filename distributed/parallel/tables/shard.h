#pragma once

#include <atomic>
#include <vector>

#include <tandem/autograd/internal/leaf.h>
#include <tandem/core/internal/table_tag.h>
#include <tandem/distributed/group.h>

namespace tandem::detail {

/// Rows that a fetch brought to this rank, for as long as they have a gradient or may get one.
struct Loan {
  std::shared_ptr<Leaf> rows;
  Tensor wanted;  ///< As in Route: which of its owner's rows each is.
};

/// The tag of a ShardedTable's weight. It holds all that there is to know, so that a tied weight is tied
/// whole.
struct TableShard final : TableTag {
  explicit TableShard(dist::Group group) : group(std::move(group)) {
    with_several_owners += this->group.size() > 1;
  }
  ~TableShard() override { with_several_owners -= group.size() > 1; }
  TableShard(const TableShard&) = delete;

  /// How many tables of this process make a fetch collective.
  static inline std::atomic<int> with_several_owners = 0;

  /// Null unless `weight` has only some rows of its table.
  static TableShard* of(const Tensor& weight) {
    return owned_rows(weight) ? static_cast<TableShard*>(table_tag(weight)) : nullptr;
  }

  /// An order of all tables, on which the ranks that have two of them agree.
  bool comes_before(const TableShard& other) const;

  void drop_spent_loans() {
    std::erase_if(loans,
                  [](const Loan& loan) { return loan.rows.use_count() == 1 && !loan.rows->has_gradient(); });
  }

  dist::Group group;
  int64_t number = 0;  ///< Tells it from the group's other tables.
  std::vector<Loan> loans;
  bool has_served = false;
};

/// Collective. Ranks that fill their rows from one seed would leave the table with a fraction of its distinct
/// rows, and nothing else would show it.
void check_owners_differ(const Tensor& weight);

/// Compares rank 0 with `rank`. Sizes that one of them fixes in a graph mean nothing to a rank that runs
/// eagerly.
inline void check_both_capture(const char* call, const dist::Group& group, int rank, bool it_does,
                               bool first_does) {
  if (it_does == first_does) return;
  fail(call, ": of ranks 0 and ", rank, " of '", group.name(), "', only one is capturing; ",
       "give the CapturedStep a group that holds every rank that the step communicates with");
}

}  // namespace tandem::detail
