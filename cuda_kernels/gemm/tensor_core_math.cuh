#pragma once

#include "../ptx/mma.cuh"
#include "shared_tile.cuh"

namespace tandem::detail::cuda::gemm {

/// TF32 (T is float) or bfloat16 with mma.sync, as the Math of `tiled_gemm`.
///
/// Counted in bytes the two are alike: a warp's step is 32 bytes deep, and its fragments are blocks of 16
/// rows, each of which is four matrices of 8 rows by 16 bytes.
template <class T, int Rows, int Columns, int WarpRows, int WarpColumns, int Steps, int Stages, int Threads>
class TensorCoreMath {
  static constexpr bool is_tf32 = sizeof(T) == 4;
  static constexpr int matrix_depth = 16 / sizeof(T);
  static constexpr int warps_down = Rows / WarpRows;
  static constexpr int warps_across = Columns / WarpColumns;
  static constexpr int blocks_down = WarpRows / 16;
  static constexpr int blocks_across = WarpColumns / 16;

 public:
  using Element = T;
  static constexpr int rows = Rows, columns = Columns;
  static constexpr int threads = Threads, slices = threads / 32 / (warps_down * warps_across);
  static constexpr int step_depth = 2 * matrix_depth * slices, steps = Steps, stages = Stages;
  static constexpr int line_spacing = 1;

  struct Fragments {
    uint32_t a[blocks_down][4];
    uint32_t b[blocks_across][4];
  };

  template <class TileA, class TileB>
  __device__ __forceinline__ Fragments load(TileA& a, TileB& b, int step) const {
    const unsigned k = step * step_depth + slice_ * 2 * matrix_depth;
    Fragments fragments;

#pragma unroll
    for (int i = 0; i < blocks_down; ++i) {
      load_block<Order::rows_first>(fragments.a[i], a, first_row_ + 16 * i, k);
    }
#pragma unroll
    for (int j = 0; j < blocks_across; ++j) {
      load_block<Order::depth_first>(fragments.b[j], b, first_column_ + 16 * j, k);
    }
    return fragments;
  }

  __device__ __forceinline__ void multiply(Fragments fragments) {
    if constexpr (is_tf32) {
      round(fragments.a);
      round(fragments.b);
    }

#pragma unroll
    for (int i = 0; i < blocks_down; ++i) {
#pragma unroll
      for (int j = 0; j < 2 * blocks_across; ++j) {
        const uint32_t* b = &fragments.b[j / 2][j % 2 * 2];
        if constexpr (is_tf32) {
          ptx::mma_tf32(sums_[i][j], fragments.a[i], b[0], b[1]);
        } else {
          ptx::mma_bf16(sums_[i][j], fragments.a[i], b[0], b[1]);
        }
      }
    }
  }

  /// Of each 16 x 8 sums, a lane holds a pair in row lane / 4 and another eight rows below.
  template <class Staging>
  __device__ __forceinline__ void store(Staging& staging) const {
#pragma unroll
    for (int i = 0; i < 2 * blocks_down; ++i) {
      const unsigned line = slice_ * Rows + first_row_ + 8 * i + lane_ / 4;
#pragma unroll
      for (int j = 0; j < 2 * blocks_across; ++j) {
        const float* pair = &sums_[i / 2][j][i % 2 * 2];
        float& place = staging.element(line, first_column_ + 8 * j + lane_ % 4 * 2);
        reinterpret_cast<float2&>(place) = {pair[0], pair[1]};
      }
    }
  }

 private:
  /// The order in which mma.sync wants a block's four matrices in its registers.
  enum class Order { rows_first, depth_first };

  template <Order order, class Tile>
  __device__ __forceinline__ void load_block(uint32_t (&words)[4], Tile& tile, unsigned row,
                                             unsigned k) const {
    const auto row_of = [&](unsigned matrix) {
      return row + 8 * (order == Order::rows_first ? matrix % 2 : matrix / 2);
    };
    const auto k_of = [&](unsigned matrix) {
      return k + matrix_depth * (order == Order::rows_first ? matrix / 2 : matrix % 2);
    };

    if constexpr (Tile::k_major) {
      ptx::load_matrices<false>(words, &tile.element(row_of(lane_ / 8) + lane_ % 8, k_of(lane_ / 8)));
    } else if constexpr (!is_tf32) {
      ptx::load_matrices<true>(words, &tile.element(k_of(lane_ / 8) + lane_ % 8, row_of(lane_ / 8)));
    } else {
      // ldmatrix transposes only 16-bit elements.
#pragma unroll
      for (int matrix = 0; matrix < 4; ++matrix) {
        words[matrix] = __float_as_uint(tile.element(k_of(matrix) + lane_ % 4, row_of(matrix) + lane_ / 4));
      }
    }
  }

  template <int Blocks>
  static __device__ __forceinline__ void round(uint32_t (&blocks)[Blocks][4]) {
#pragma unroll
    for (int i = 0; i < 4 * Blocks; ++i) {
      blocks[i / 4][i % 4] = ptx::round_to_tf32(blocks[i / 4][i % 4]);
    }
  }

  const unsigned lane_ = threadIdx.x % 32;
  const unsigned first_column_ = threadIdx.x / 32 % warps_across * WarpColumns;
  const unsigned first_row_ = threadIdx.x / 32 / warps_across % warps_down * WarpRows;
  const unsigned slice_ = threadIdx.x / 32 / (warps_across * warps_down);

  float sums_[blocks_down][2 * blocks_across][4] = {};
};

}  // namespace tandem::detail::cuda::gemm
