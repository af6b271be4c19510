#pragma once

#include <tandem/core/internal/functors.h>
#include <tandem/core/tensor.h>

namespace tandem::detail {

/// In `copy`, `fill`, `unary`, `binary` and `compare`, every tensor has any strides and a rank of at most
/// `max_kernel_rank`; inputs broadcast to `out`, which may be one of them. See `strided.h`.
class ElementwiseKernels {
 public:
  virtual ~ElementwiseKernels() = default;

  virtual void copy(const Tensor& out, const Tensor& in) = 0;  ///< Converts between any two dtypes.
  virtual void fill(const Tensor& out, double value) = 0;
  virtual void unary(UnaryOp op, const Tensor& out, const Tensor& in) = 0;  ///< One floating dtype.

  /// The inputs have one dtype, and at most one is a number. In `binary`, `out` has that dtype too, and
  /// one that is not floating comes only with ops that have `takes_integers`. Booleans are handled as uint8.
  virtual void binary(BinaryOp op, const Tensor& out, Operand a, Operand b) = 0;
  virtual void compare(CompareOp op, const Tensor& out, Operand a, Operand b) = 0;

  virtual void arange(const Tensor& out) = 0;  ///< int64
};

}  // namespace tandem::detail
