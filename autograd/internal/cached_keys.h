#pragma once

#include <tandem/core/tensor.h>

namespace tandem::detail {

/// What a KeyValueCache holds.
struct CachedKeys {
  int64_t capacity;
  Tensor length;  ///< int64 scalar

  /// [batch, heads, capacity, width], from the first use on. Rows past the length are never read.
  Tensor key = {}, value = {};

  Tensor next_places(int64_t count) const;
  void append(const Tensor& new_key, const Tensor& new_value);
};

}  // namespace tandem::detail
