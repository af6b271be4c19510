#pragma once

#include <tandem/core/internal/kernels/reduce.h>

#include "parallel.h"

namespace tandem::detail::cpu {

/// Columns of an axis that are walked side by side.
inline constexpr int64_t strip_width = 256;

/// Calls `function(first column, its first element, width)` for every strip of columns.
template <class Function>
void for_each_strip(ReducedAxis axis, const Function& function) {
  const int64_t strips = divide_up(axis.inner, strip_width);
  const int64_t work = (axis.length + 1) * std::min(axis.inner, strip_width);

  parallel_for(axis.outer * strips, work, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t outer = strips == 1 ? i : i / strips;
      const int64_t column = (i - outer * strips) * strip_width;

      function(outer * axis.inner + column, outer * axis.length * axis.inner + column,
               std::min(strip_width, axis.inner - column));
    }
  });
}

}  // namespace tandem::detail::cpu
