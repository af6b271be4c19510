#pragma once

#include <tandem/core/tensor.h>

namespace tandem::detail {

/// out = a @ b, then whichever of the epilogue's steps are asked for, in the order below.
///
/// `a` is [M, K] and `b` is [K, N], of one floating dtype. In each, one stride is 1 and the other any value
/// of at least the row's length (so for a dimension of size 1, look at the other stride). `out` is [M, N] and
/// contiguous: float32, or bfloat16 if the inputs are. K may be 0. Beside a bfloat16 `a`, `b` may also be
/// float32, and is then rounded to bfloat16.
///
/// All three may have a leading batch dimension, with any stride in `a` and `b`, 0 included. A batched
/// product has no epilogue.
struct Gemm {
  Tensor out, a, b;
  bool tf32 = false;  ///< float32 inputs may be rounded to TF32

  Tensor bias;        ///< float32 [N], added to each row
  bool relu = false;  ///< passes NaN on, like the Relu functor
  Tensor mask;        ///< like `out`, which becomes 0 wherever mask <= 0: the backward of a ReLU

  Tensor row_sums;  ///< a second output, float32 [M]: `a` summed over K, which is a bias gradient

  bool accumulates = false;  ///< out += a @ b, for a float32 `out`, without a batch or an epilogue

  /// With no more rows than this, the CPU rounds a float32 `b` as it reads it.
  static constexpr int64_t few_rows = 32;
};

/// A copy in the same layout, so that a transposed matrix is still read along its memory.
inline Tensor converted_matrix(const Tensor& matrix, DType dtype) {
  if (!matrix.defined() || matrix.dtype() == dtype) return matrix;

  const bool is_transposed = matrix.stride(-2) == 1 && matrix.stride(-1) != 1;
  return is_transposed ? matrix.detach().transpose().to(dtype).transpose() : matrix.detach().to(dtype);
}

class GemmKernels {
 public:
  virtual ~GemmKernels() = default;
  virtual void multiply(const Gemm& product) = 0;
};

}  // namespace tandem::detail
