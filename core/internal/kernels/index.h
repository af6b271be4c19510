#pragma once

#include <limits>
#include <span>

#include <tandem/core/internal/kernels/reduce.h>
#include <tandem/core/row_sparse.h>

namespace tandem::detail {

/// Stands for "no padding id" and "no ignored label".
inline constexpr int64_t no_id = std::numeric_limits<int64_t>::min();

std::string bad_id_message(int64_t id, int64_t table_rows);
std::string bad_index_message(const char* op, int64_t index, int64_t length);
std::string bad_offset_message(int64_t offset, int64_t slots);

/// out[i] = table[ids[i]], with `ids` of any shape, and zeros where an id is `padding_id`.
struct Selection {
  Tensor out, table, ids;
  int64_t padding_id = no_id;
};

/// out[i] = the sum of the rows in bag i, leaving out `padding_id`. `ids` are [bags, length], or with
/// `offsets` as in Bags.
struct PooledLookup {
  Tensor out, table, ids;
  int64_t padding_id = no_id;
  Tensor scales = {};   ///< float32 [bags], if the mean is wanted. Gets 1 / rows summed, or 0 for none.
  Tensor weights = {};  ///< float32 like `ids`, if each row is to be multiplied first.
  Tensor offsets = {}, end = {};
};

/// Checks the offsets of Bags, and tells each slot where it belongs.
struct BagSpread {
  /// Stands for padding, and for the room after the last bag.
  static constexpr int64_t left_out = no_id + 1;

  Tensor ids, offsets, end;
  int64_t padding_id;

  Tensor ids_in_use;   ///< Output: int64 [slots]
  Tensor bag_of_slot;  ///< Output: int32 [slots], or -1 where the id is left out
};

/// Pairs each element of a tensor [outer, count, inner] with one of another, which is indexed along `axis`.
struct AxisIndex {
  const char* op;  ///< A literal, for the message of a bad index.
  ReducedAxis axis;

  /// int32 or int64 [outer, count, inner], or [count] if all columns share it.
  Tensor index;
  bool is_shared;

  int64_t count() const { return is_shared ? index.numel() : index.numel() / axis.columns(); }
};

/// Calls `function(T{})` with an integer of the size of `dtype`, for kernels that only move elements.
template <class Function>
void with_bits_of(DType dtype, Function&& function) {
  switch (size_of(dtype)) {
    case 1: return function(uint8_t{});
    case 2: return function(uint16_t{});
    case 4: return function(int32_t{});
    default: return function(int64_t{});
  }
}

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

  /// Offsets out of order are a fault too: `bad_offset_message`.
  virtual void spread_bags(std::span<const BagSpread> spreads) = 0;

  void select_rows(const Selection& lookup) { select_rows({&lookup, 1}); }
  void pool_rows(const PooledLookup& lookup) { pool_rows({&lookup, 1}); }

  /// out[i][j] = table[ids[i][j]] . vectors[i], with ids [bags, k] and vectors [bags, width].
  virtual void score_rows(const Tensor& out, const Tensor& table, const Tensor& ids,
                          const Tensor& vectors) = 0;

  /// table[rows.ids[i]] += rows.values[i]
  virtual void add_rows(const Tensor& table, const RowSparse& rows) = 0;

  // For any dtype, and at least one pair. An index outside the axis is a fault too: `bad_index_message`.

  /// out[o, j, i] = in[o, index[o, j, i], i]
  virtual void gather(const Tensor& out, const Tensor& in, const AxisIndex& pairs) = 0;

  /// out[o, index[o, j, i], i] = in[o, j, i], or +=, for one j after another. The rest of `out` stays. Only
  /// float32, int32 and int64 are added.
  virtual void scatter(const Tensor& out, const Tensor& in, const AxisIndex& pairs, bool adds) = 0;

  /// A fault unless all of the boolean `holds` is true. Its message is the literal `failure`, and the
  /// position.
  virtual void expect(const Tensor& holds, const char* failure) = 0;
};

}  // namespace tandem::detail
