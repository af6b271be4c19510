#pragma once

#include <limits>

#include <tandem/core/row_sparse.h>

namespace tandem::detail {

/// Stands for "no padding id" and "no ignored label".
inline constexpr int64_t no_id = std::numeric_limits<int64_t>::min();

std::string bad_id_message(int64_t id, int64_t table_rows);

/// Tables are float32 [rows, width], and looked-up ids are int32 or int64.
///
/// An id outside the table is a fault, with the message of `bad_id_message`. The CPU throws at once. A GPU
/// reads zeros, reports it through Runtime::throw_if_failed, and until then skips every optimizer update.
class IndexKernels {
 public:
  virtual ~IndexKernels() = default;

  /// out[i] = table[ids[i]], with `ids` of any shape.
  virtual void select_rows(const Tensor& out, const Tensor& table, const Tensor& ids) = 0;

  /// table[rows.ids[i]] += rows.values[i]
  virtual void add_rows(const Tensor& table, const RowSparse& rows) = 0;
};

}  // namespace tandem::detail
