#pragma once

#include <span>

#include <tandem/core/internal/kernels/index.h>

namespace tandem::detail {

/// A rank's lookups in one sharded table, whose row `id` is row `id / owners` of the owner `id % owners`.
struct Route {
  std::span<const Tensor> ids;  ///< One or more, in any layout.
  Tensor local_ids;             ///< Output: int32, the place in `wanted` of each id of all `ids` in turn.

  /// Output: int32 [owners, capacity], the distinct rows that each owner is asked for, ascending, and then
  /// -1. If there is a padding id, the first column is kept for it alone, whether or not it is among the ids.
  Tensor wanted;

  int64_t table_rows;
  int64_t padding_id;

  int64_t owners() const { return wanted.size(0); }
  int64_t capacity() const { return wanted.size(1); }
  int64_t most_rows_of_owner() const { return (table_rows + owners() - 1) / owners(); }
  int64_t padding_row() const { return padding_id == no_id ? no_id : padding_id % owners() * capacity(); }
};

std::string overflow_message();

class RoutingKernels {
 public:
  virtual ~RoutingKernels() = default;

  /// Bad ids are faults as for IndexKernels, and so is an owner with more rows than the capacity.
  virtual void route(std::span<const Route> routes) = 0;

  /// Each is the first id that was cut off a RowSparse. One that is in use is the same fault.
  virtual void check_unused(std::span<const Tensor> ids) = 0;
};

}  // namespace tandem::detail
