#pragma once

#include <tandem/core/internal/reducers.h>
#include <tandem/core/tensor.h>

namespace tandem::detail {

/// A contiguous tensor seen as [outer, length, inner], to be reduced to [outer, inner].
struct ReducedAxis {
  int64_t outer, length, inner;

  /// The dimensions [first, end) as one axis.
  static ReducedAxis of(const Shape& shape, int64_t first, int64_t end) {
    ReducedAxis axis = {1, 1, 1};
    for (int64_t dim = 0; dim < std::ssize(shape); ++dim) {
      (dim < first ? axis.outer : dim < end ? axis.length : axis.inner) *= shape[dim];
    }
    return axis;
  }

  TANDEM_HOST_DEVICE int64_t columns() const { return outer * inner; }

  /// Where a column begins. Its elements lie `inner` apart.
  TANDEM_HOST_DEVICE int64_t start_of(int64_t column) const {
    return column / inner * length * inner + column % inner;
  }
};

enum class ReduceOp { sum, argmax, max, min };

/// Calls `function` with the reducer of elements of T. `scale` multiplies a floating sum.
template <class T, class Function>
void with_reducer(ReduceOp op, float scale, Function&& function) {
  switch (op) {
    case ReduceOp::sum: return function(reducers::Sum<T>{scale});
    case ReduceOp::argmax: return function(reducers::ArgMax<T>{});
    case ReduceOp::max: return function(reducers::Extremum<T, functors::Maximum>{});
    case ReduceOp::min: return function(reducers::Extremum<T, functors::Minimum>{});
  }
}

/// Calls `function(T{})` for the dtypes that `sort` takes.
template <class Function>
void with_sorted_type(DType dtype, Function&& function) {
  if (dtype == DType::float32) return function(float{});
  dtype == DType::int32 ? function(int32_t{}) : function(int64_t{});
}

class ReduceKernels {
 public:
  virtual ~ReduceKernels() = default;

  /// `in` has any dtype, booleans being uint8, and `out` holds the reducer's Out.
  virtual void reduce(ReduceOp op, const Tensor& out, const Tensor& in, ReducedAxis axis, float scale) = 0;

  /// The running sums along the axis, from its start or from its end. Both tensors are float32, or both
  /// int64.
  virtual void scan(const Tensor& out, const Tensor& in, ReducedAxis axis, bool from_end) = 0;

  /// `order`, int64 [outer, count, inner], gets the positions of the first `count` elements of each column in
  /// a stable sort, with NaN the largest. `in` is float32, int32 or int64, not empty, and its length fits
  /// int32.
  virtual void sort(const Tensor& order, const Tensor& in, ReducedAxis axis, bool descending) = 0;
};

}  // namespace tandem::detail
