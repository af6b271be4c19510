#pragma once

#include <cstdint>

#include <tandem/core/tensor.h>

namespace tandem::detail::cpu {

/// Floats with two strides, of which at least one is 1.
struct Matrix {
  const float* values;
  int64_t row_stride;
  int64_t column_stride;

  const float* at(int64_t row, int64_t column) const {
    return values + row * row_stride + column * column_stride;
  }
  Matrix from(int64_t row, int64_t column) const { return {at(row, column), row_stride, column_stride}; }
  Matrix transposed() const { return {values, column_stride, row_stride}; }
};

/// A float32 Gemm without its batch dimension and its row sums: out[m, n] = a[m, k] @ b[k, n].
struct MatrixProduct {
  int64_t m, n, k;
  Matrix a, b;
  float* out;
  int64_t out_stride;

  const float* bias = nullptr;
  bool relu = false;
  const float* mask = nullptr;  ///< laid out like `out`
  bool rounds_b = false;        ///< to bfloat16, as it is read
  bool accumulates = false;     ///< adds to what `out` holds

  bool has_epilogue() const { return bias || relu || mask; }

  /// The part that computes some rows and columns of `out`.
  MatrixProduct block(int64_t row, int64_t rows, int64_t column, int64_t columns) const {
    const int64_t offset = row * out_stride + column;

    return {.m = rows,
            .n = columns,
            .k = k,
            .a = a.from(row, 0),
            .b = b.from(0, column),
            .out = out + offset,
            .out_stride = out_stride,
            .bias = bias ? bias + column : nullptr,
            .relu = relu,
            .mask = mask ? mask + offset : nullptr,
            .rounds_b = rounds_b,
            .accumulates = accumulates};
  }
};

/// Our own kernel, on the calling thread, with the epilogue fused. Needs k > 0. With `accumulate`, the
/// product is added to what `out` holds.
void multiply_tiled(const MatrixProduct& product, bool accumulate = false);

/// A right factor that many products share, laid out once as the tiled kernel reads it.
class PackedFactor {
 public:
  PackedFactor(Matrix b, int64_t k, int64_t n);

  /// As `multiply_tiled`, with this in place of `product.b`.
  void multiply(const MatrixProduct& product) const;

 private:
  Tensor panels_;
};

}  // namespace tandem::detail::cpu
