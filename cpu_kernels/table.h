#pragma once

#include <algorithm>

#include <tandem/core/internal/kernels/index.h>

#include "simd.h"

namespace tandem::detail::cpu {

inline bool is_row(int64_t id, int64_t table_rows) {
  return static_cast<uint64_t>(id) < static_cast<uint64_t>(table_rows);
}

/// For numbers that are not negative. Many processors divide 32 bits several times faster than 64.
inline int64_t quotient(int64_t dividend, int64_t divisor) {
  if ((dividend | divisor) >> 32 != 0) return dividend / divisor;
  return static_cast<uint32_t>(dividend) / static_cast<uint32_t>(divisor);
}

template <class Id>
void check_ids(const Id* ids, int64_t count, int64_t table_rows, int64_t padding_id) {
  const auto is_bad = [=](int64_t id) {
    return !is_row(id, table_rows) && (id != padding_id || id == no_id);
  };

  // Counting vectorises; searching does not.
  if (std::count_if(ids, ids + count, is_bad) == 0) return;
  throw Error(bad_id_message(*std::find_if(ids, ids + count, is_bad), table_rows));
}

struct Table {
  float* values;
  int64_t rows;
  int64_t width;

  explicit Table(const Tensor& table)
      : values(table.data<float>()), rows(table.size(0)), width(table.size(1)) {}

  float* row(int64_t id) const { return values + id * width; }
  [[gnu::always_inline]] void prefetch(int64_t id) const {
    prefetch_row<Cache::first>(row(is_row(id, rows) ? id : 0), width);
  }
};

}  // namespace tandem::detail::cpu
