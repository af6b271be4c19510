#pragma once

#include "../simd.h"
#include "matrix.h"

namespace tandem::detail::cpu {

/// Calls `over_sums(step)` for each step that is asked for. That calls `step(sums, row, column, count of
/// lanes)` on each of its vectors.
template <class OverSums>
void apply_epilogue(const MatrixProduct& product, OverSums over_sums) {
  if (product.bias) {
    over_sums([&](Floats& sums, int64_t, int64_t column, auto count) {
      sums += load(product.bias + column, count);
    });
  }
  if (product.relu) {
    over_sums([](Floats& sums, int64_t, int64_t, auto) { sums = sums <= 0 ? Floats{} : sums; });
  }
  if (product.mask) {
    over_sums([&](Floats& sums, int64_t row, int64_t column, auto count) {
      sums = load(product.mask + row * product.out_stride + column, count) <= 0 ? Floats{} : sums;
    });
  }
}

/// The epilogue as a pass of its own, for kernels that do not fuse it.
[[gnu::flatten]] inline void finish_in_place(const MatrixProduct& product) {
  if (!product.has_epilogue()) return;

  for (int64_t row = 0; row < product.m; ++row) {
    float* out = product.out + row * product.out_stride;

    for_each_vector(0, product.n, [&](int64_t column, auto count) {
      Floats sums = load(out + column, count);
      apply_epilogue(product, [&](auto step) { step(sums, row, column, count); });
      store(out + column, sums, count);
    });
  }
}

}  // namespace tandem::detail::cpu
