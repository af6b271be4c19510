#pragma once

#include <limits>
#include <span>

#include <tandem/core/row_sparse.h>

namespace tandem::detail {

/// Stands for "no padding id" and "no ignored label".
inline constexpr int64_t no_id = std::numeric_limits<int64_t>::min();

std::string bad_id_message(int64_t id, int64_t table_rows);

/// out[i] = table[ids[i]], with `ids` of any shape, and zeros where an id is `padding_id`.
struct Selection {
  Tensor out, table, ids;
  int64_t padding_id = no_id;
};

/// out[i] = the sum of the rows in bag i of ids [bags, length], leaving out `padding_id`.
struct PooledLookup {
  Tensor out, table, ids;
  int64_t padding_id = no_id;
  Tensor scales = {};   ///< float32 [bags], if the mean is wanted. Gets 1 / rows summed, or 0 for none.
  Tensor weights = {};  ///< float32 [bags, length], if each row is to be multiplied first.
};

/// Tables are float32 [rows, width], and looked-up ids are int32 or int64.
///
/// An id outside the table is a fault, with the message of `bad_id_message`. The CPU throws at once. A GPU
/// reads zeros, reports it through Runtime::throw_if_failed, and until then skips every optimizer update.
class IndexKernels {
 public:
  virtual ~IndexKernels() = default;

  // The lookups of a list share a launch. Their tables may differ in shape.

  virtual void select_rows(std::span<const Selection> lookups) = 0;
  virtual void pool_rows(std::span<const PooledLookup> lookups) = 0;

  void select_rows(const Selection& lookup) { select_rows({&lookup, 1}); }
  void pool_rows(const PooledLookup& lookup) { pool_rows({&lookup, 1}); }

  /// out[i][j] = table[ids[i][j]] . vectors[i], with ids [bags, k] and vectors [bags, width].
  virtual void score_rows(const Tensor& out, const Tensor& table, const Tensor& ids,
                          const Tensor& vectors) = 0;

  /// table[rows.ids[i]] += rows.values[i]
  virtual void add_rows(const Tensor& table, const RowSparse& rows) = 0;
};

}  // namespace tandem::detail
