#pragma once

#include <tandem/core/tensor.h>

namespace tandem::detail {

/// A contiguous tensor seen as [outer, length, inner], to be reduced to [outer, inner].
struct ReducedAxis {
  int64_t outer, length, inner;
};

class ReduceKernels {
 public:
  virtual ~ReduceKernels() = default;

  /// Floating: out = scale * sum, in the input's dtype. Other dtypes: the sum, as int64.
  virtual void sum(const Tensor& out, const Tensor& in, ReducedAxis axis, float scale) = 0;

  /// Any dtype, to int64; length > 0. The first of equal maxima wins, and NaN is the largest value.
  virtual void argmax(const Tensor& out, const Tensor& in, ReducedAxis axis) = 0;
};

}  // namespace tandem::detail
