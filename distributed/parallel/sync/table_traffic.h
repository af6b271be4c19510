#pragma once

#include <optional>

#include <tandem/distributed/parallel/sync/buckets.h>
#include <tandem/distributed/parallel/sync/table_exchange.h>

namespace tandem::detail {

/// Decides when a step's tables are exchanged: as soon as backward is done with them all, yet at the same
/// place among the team's buckets on every rank. The first step finds that place.
class TableTraffic {
 public:
  /// Tables whose groups have the same ranks travel together.
  void add(const dist::Group& group, const NamedTensor& table);

  /// Collective, after tables were added.
  void plan();

  bool is_empty() const { return exchanges_.empty(); }

  /// Before a step's last backward pass. `buckets` are the team's, if it has any.
  void begin(Buckets* buckets, bool may_overlap);

  /// After the buckets have been told. `others` are the leaves whose backward an exchange could overlap.
  void on_gradient_ready(const Leaf& leaf, std::span<Leaf* const> others);

  /// After backward, and before the buckets finish: starts the exchanges, unless that is done.
  void send();
  void finish(const dist::Group& team);

 private:
  void start(bool is_overlapped);

  std::vector<TableExchange> exchanges_;
  std::optional<int64_t> place_;  ///< How many buckets go first.
  bool is_nested_ = false;        ///< Backward has come back to a table that seemed done.

  // Of the present step.

  Buckets* buckets_ = nullptr;
  std::vector<Leaf*> sources_;
  bool may_overlap_ = false;
  bool is_started_ = false;
  std::optional<int64_t> buckets_when_ready_;
};

}  // namespace tandem::detail
