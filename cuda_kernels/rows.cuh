#pragma once

#include <cfloat>

#include <tandem/core/detail/pack.cuh>
#include <tandem/core/internal/functors.h>

#include "cooperate.cuh"
#include "launch.cuh"

// For kernels that work along the last dimension. They pass over a row more than once, and count on the
// caches for all passes but the first, so a row may have any length.
namespace tandem::detail::cuda {

/// The threads that share a row: a warp, or the whole block.
template <int Threads>
struct RowGroup {
  static constexpr int threads = Threads;

  static __device__ int64_t number() { return thread_number() / threads; }
  static __device__ int64_t count() { return thread_count() / threads; }
  static __device__ bool is_leader() { return threadIdx.x % threads == 0; }

  /// Every member gets the result.
  template <class T>
  static __device__ T sum(T value, T zero = {}) {
    return threads == warp_size ? warp_reduce(value) : block_reduce(value, Plus{}, zero);
  }
};

/// Calls `function(Group{}, T{})` for the rows of a floating tensor.
template <class Function>
void with_row_group(const Tensor& rows, Function&& function) {
  with_floating_type(rows.dtype(), [&](auto element) {
    rows.size(-1) > 1024 ? function(RowGroup<usual_block>{}, element)
                         : function(RowGroup<warp_size>{}, element);
  });
}

/// A pack's place in a row, which may end within it.
template <int n>
struct RowPart {
  int64_t first;
  int64_t available;

  template <class T>
  __device__ Pack<float, n> read(const T* row) const {
    return convert_all<float>(load_some<n>(row + first, available));
  }

  /// For a row that may be absent.
  __device__ Pack<float, n> read_or(const float* row, float otherwise) const {
    return row ? read(row) : repeated<n>(otherwise);
  }

  template <class T>
  __device__ void write(T* row, const Pack<float, n>& values) const {
    store_some(row + first, rounded<T>(values), available);
  }

  /// Calls `function(i)` for those of the pack's elements that are in the row.
  template <class Function>
  __device__ void for_each(Function function) const {
#pragma unroll
    for (int i = 0; i < n; ++i) {
      if (i < available) function(i);
    }
  }
};

/// Calls `function(RowPart)` for this thread's share of a row of T.
template <class Group, class T, class Function>
__device__ void for_each_part(int64_t length, Function function) {
  constexpr int n = pack_size<T>;

  for (int64_t first = threadIdx.x % Group::threads * n; first < length; first += Group::threads * n) {
    function(RowPart<n>{first, length - first});
  }
}

__device__ inline float shifted_exp(float logit, float largest) {
  return expf(functors::from_largest(logit, largest));
}

/// The sum of exp(x), held as `sum * exp(max)` so that it cannot overflow.
struct ExpSum {
  float max, sum;

  /// With a finite `max`, a logit of minus infinity adds 0 and not NaN.
  __device__ static ExpSum nothing() { return {-FLT_MAX, 0}; }

  __device__ ExpSum operator+(const ExpSum& other) const {
    const float larger = fmaxf(max, other.max);
    return {larger, sum * shifted_exp(max, larger) + other.sum * shifted_exp(other.max, larger)};
  }
};

/// In one pass. Every member of the group gets the result.
template <class Group, class T>
__device__ ExpSum exp_sum(const T* row, int64_t length) {
  constexpr int n = pack_size<T>;
  ExpSum result = ExpSum::nothing();

  for_each_part<Group, T>(length, [&](RowPart<n> part) {
    auto x = part.read(row);

    float max = result.max;
    for (int i = 0; i < n; ++i) {
      if (i >= part.available) x[i] = -INFINITY;
      max = fmaxf(max, x[i]);
    }

    result = {max, result.sum * shifted_exp(result.max, max)};
    for (int i = 0; i < n; ++i) {
      result.sum += shifted_exp(x[i], max);
    }
  });
  return Group::sum(result, ExpSum::nothing());
}

}  // namespace tandem::detail::cuda
