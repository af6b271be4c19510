#pragma once

#include <tandem/distributed/parallel/tables/shard.h>

namespace tandem::detail {

struct PackedRows {
  Tensor ids;     ///< [rows], or for the owners of a sharded table [owners, rows]; -1 where unused
  Tensor values;  ///< The same, with the width added.
};

/// The rows of a table's gradient, on their way between ranks.
struct TableRows {
  std::string name;
  Leaf* leaf;
  TableShard* shard;  ///< Null if the table is replicated.

  PackedRows sent = {};
  PackedRows received = {};  ///< In rank order. A sharded table's lacks this rank's own part,
  int64_t own_row = 0;       ///< whose place is here.

  /// The table itself, or the rows that were fetched from it.
  PooledVector<Leaf*> sources_with_gradient() const;

  /// Makes the rows that were received the table's gradient, in place of those that were sent.
  void unpack();
};

/// Sums this rank's gradients into `sent`. A GPU is waited for only outside a capture, and only if it made
/// the ids of a replicated table.
void pack_rows(std::span<TableRows> tables, Device device);

}  // namespace tandem::detail
