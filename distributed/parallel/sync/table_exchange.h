#pragma once

#include <vector>

#include <tandem/distributed/comm/group_impl.h>
#include <tandem/distributed/parallel/sync/table_rows.h>

namespace tandem::detail {

/// Sums the gradients of all the tables of one group, in one exchange. The rows of a replicated table go to
/// every rank, and those fetched from a sharded table go back to their owners.
///
/// A table's gradient is then of the kind that one process would have: none if no rank has one, dense if any
/// rank's is, and otherwise the rows that any rank touched, to be added up in rank order.
class TableExchange {
 public:
  explicit TableExchange(dist::Group group) : group_(std::move(group)) {}

  const dist::Group& group() const { return group_; }
  void add(const NamedTensor& table);

  /// Collective if tables were added since the last time: throws unless all ranks have added the same.
  void check_tables();

  /// Appends the leaves whose gradients it sends.
  void list_sources(std::vector<Leaf*>& sources) const;

  /// Collective, and waits for the other ranks' hosts to tell their sizes.
  void start(bool is_overlapped);
  void finish();

 private:
  struct Offer;

  PooledVector<Offer> gather_offers() const;
  void plan_parcels(TableRows& table, std::span<const int64_t> rows_of_rank, PooledVector<Parcel>& sends,
                    PooledVector<Parcel>& receives) const;
  void sum_used_flags(std::span<TableRows* const> tables);

  dist::Group group_;
  std::vector<TableRows> tables_;
  size_t checked_tables_ = 0;
  Handle last_call_;
};

}  // namespace tandem::detail
