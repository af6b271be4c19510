#pragma once

#include "../cooperate.cuh"

namespace tandem::detail::cuda::attention {

inline constexpr int rows_per_warp = 16;

/// Four neighbouring lanes, a quad, hold two of the warp's rows between them: an upper and a lower one.
__device__ __forceinline__ int own_row(int half) {
  return threadIdx.x / warp_size * rows_per_warp + threadIdx.x % warp_size / 4 + 8 * half;
}

__device__ __forceinline__ int place_in_quad() {
  return threadIdx.x % 4;
}

/// Every lane of a quad gets the result.
template <class Combine = Plus>
__device__ __forceinline__ float quad_reduce(float value, Combine combine = {}) {
  value = combine(value, shuffle_xor(value, 1));
  return combine(value, shuffle_xor(value, 2));
}

/// A warp's 16 rows in registers, as mma.sync lays them out: of every 8 columns, a lane holds a pair in each
/// of its two rows.
template <int Columns>
struct Strip {
  static constexpr int pairs = Columns / 8;

  float values[pairs][4];

  static __device__ __forceinline__ int column_of(int pair) { return 8 * pair + 2 * place_in_quad(); }

  __device__ __forceinline__ float& at(int half, int pair, int side) { return values[pair][2 * half + side]; }

  /// Calls `function(half, pair, side)` for each of this lane's values.
  template <class Function>
  static __device__ __forceinline__ void for_each_place(Function function) {
#pragma unroll
    for (int i = 0; i < 4 * pairs; ++i) {
      function(i / 2 % 2, i / 4, i % 2);
    }
  }

  /// Calls `function(value, half)`.
  template <class Function>
  __device__ __forceinline__ void for_each(Function function) {
    for_each_place([&](int half, int pair, int side) { function(at(half, pair, side), half); });
  }

  /// Calls `function(value, row, column)`, for a block's tile that begins at those given.
  template <class Function>
  __device__ __forceinline__ void for_each_at(int first_row, int first_column, Function function) {
    for_each_place([&](int half, int pair, int side) {
      function(at(half, pair, side), first_row + own_row(half), first_column + column_of(pair) + side);
    });
  }
};

}  // namespace tandem::detail::cuda::attention
