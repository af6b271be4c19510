#pragma once

#include <algorithm>
#include <cstdint>

#include <tandem/core/tensor.h>

namespace tandem::detail::cpu {

/// Groups (id, source) pairs by id. Its time follows the pairs and the bits in an id, not the table's size.
class IdSort {
 public:
  /// For at most `capacity` pairs, with ids below `table_rows` and sources below `capacity`.
  IdSort(int64_t capacity, int64_t table_rows);

  /// Without a branch, since padding comes at random.
  void add_if(bool wanted, int64_t id, int64_t source) {
    *end_ = static_cast<uint64_t>(id) << source_bits_ | source;
    end_ += wanted;
  }

  /// Sorts by id, keeping the order of the pairs within a group. Returns the number of groups.
  int64_t sort();

  int64_t size() const { return end_ - pairs_; }

  /// Where a group begins among the sorted pairs. The one after the last begins at `size()`.
  int64_t start(int64_t group) const { return spare_[group]; }

  /// The first group that begins at or after a position.
  int64_t first_group_from(int64_t position) const {
    return std::lower_bound(spare_, spare_ + groups_, static_cast<uint64_t>(position)) - spare_;
  }

  int64_t id(int64_t position) const { return pairs_[position] >> source_bits_; }
  int64_t source(int64_t position) const { return pairs_[position] & ((uint64_t{1} << source_bits_) - 1); }

 private:
  void sort_by_digit(int shift, int bits);

  int source_bits_;
  int id_bits_;

  int64_t groups_ = 0;

  Tensor memory_;
  uint64_t* pairs_;
  uint64_t* end_;
  uint64_t* spare_;
};

}  // namespace tandem::detail::cpu
