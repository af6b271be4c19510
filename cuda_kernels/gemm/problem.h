#pragma once

#include <cstdint>

namespace tandem::detail {
struct Gemm;
}

namespace tandem::detail::cuda::gemm {

enum class Arithmetic { float32, tf32, bfloat16 };

/// The memory of one matrix: `count` contiguous lines of `length` elements, `stride` elements apart.
struct Lines {
  int64_t count, length, stride;
};

/// One factor of a product, seen as [rows, K]: the rows of `a`, or the columns of `b`. In memory it is a
/// series of contiguous lines, which run along K if it is K-major, and otherwise across the rows.
struct Factor {
  const void* data;
  int64_t line_stride;
  int64_t batch_stride;
  bool k_major;
  bool chunked;  ///< Every line starts on a 16-byte boundary, and is a whole number of 16-byte chunks.

  Lines lines(int64_t rows, int64_t k) const { return {k_major ? rows : k, k_major ? k : rows, line_stride}; }
};

/// Where a product goes, and what happens to it on the way. A null pointer leaves its step out.
struct Output {
  void* data;
  const float* bias;
  const void* mask;
  float* row_sums;
  bool relu;
  bool is_bfloat16;
};

/// A Gemm as plain data, which kernels take by value.
struct Problem {
  int64_t m, n, k, batches;
  Factor a, b;
  Output out;
  Arithmetic arithmetic;

  Lines a_lines() const { return a.lines(m, k); }
  Lines b_lines() const { return b.lines(n, k); }
  Lines out_lines() const { return {m, n, n}; }

  constexpr int element_bytes() const { return arithmetic == Arithmetic::bfloat16 ? 2 : 4; }
  constexpr int output_bytes() const { return out.is_bfloat16 ? 2 : 4; }
  double multiplications() const { return static_cast<double>(batches * m * n) * static_cast<double>(k); }
};

Problem describe(const Gemm& product);

}  // namespace tandem::detail::cuda::gemm
