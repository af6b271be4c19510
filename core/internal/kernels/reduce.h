#pragma once

#include <tandem/core/internal/reducers.h>
#include <tandem/core/tensor.h>

namespace tandem::detail {

/// A contiguous tensor seen as [outer, length, inner], to be reduced to [outer, inner].
struct ReducedAxis {
  int64_t outer, length, inner;
};

enum class ReduceOp { sum, argmax, max };

/// Calls `function` with the reducer of elements of T. `scale` multiplies a floating sum.
template <class T, class Function>
void with_reducer(ReduceOp op, float scale, Function&& function) {
  switch (op) {
    case ReduceOp::sum: return function(reducers::Sum<T>{scale});
    case ReduceOp::argmax: return function(reducers::ArgMax<T>{});
    case ReduceOp::max: return function(reducers::Max<T>{});
  }
}

class ReduceKernels {
 public:
  virtual ~ReduceKernels() = default;

  /// `in` has any dtype, booleans being uint8, and `out` holds the reducer's Out.
  virtual void reduce(ReduceOp op, const Tensor& out, const Tensor& in, ReducedAxis axis, float scale) = 0;
};

}  // namespace tandem::detail
