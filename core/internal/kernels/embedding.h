#pragma once

#include <span>

#include <tandem/core/internal/kernels/index.h>

namespace tandem::detail {

/// What the backward of a lookup adds to its table's gradient. `ids` holds an equal number of slots for each
/// bag, and each slot adds values[bag] * scales[bag] * weights[slot] to the row of its id, unless that is
/// padding or bad. All but `host_ids` are contiguous.
struct RowTerms {
  Tensor ids;
  Tensor values;       ///< float32 [bags, width]
  Tensor scales = {};  ///< optional float32 [bags]
  int64_t padding_id = no_id;
  Tensor host_ids = {};  ///< The same ids on the host, in any layout, if they can be had without a wait.
  Tensor weights = {};   ///< optional float32, one for each slot
};

/// Tables, ids and bad ids are as for IndexKernels.
class EmbeddingKernels {
 public:
  virtual ~EmbeddingKernels() = default;

  /// The result's capacity is min(slots, table_rows) on a GPU, and just the rows in use on the CPU.
  virtual RowSparse sum_by_id(const RowTerms& terms, int64_t table_rows) = 0;

  /// The sum of one or more parts, each row added up in the order of the parts. The result is new memory,
  /// with a capacity of min(the parts' together, table_rows) on a GPU and just the rows in use on the CPU.
  virtual RowSparse merge(std::span<const RowSparse> parts, int64_t table_rows) = 0;
};

}  // namespace tandem::detail
