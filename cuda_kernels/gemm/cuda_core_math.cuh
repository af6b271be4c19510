#pragma once

#include "shared_tile.cuh"

namespace tandem::detail::cuda::gemm {

/// Float32 on CUDA cores, as the Math of `tiled_gemm`.
///
/// A thread keeps `ThreadRows` x `ThreadColumns` sums, in squares of 4 x 4 spread evenly over the tile, and
/// takes four values of K in a step. So it reads shared memory 16 bytes at a time whichever way a factor
/// lies, and no tile is ever transposed.
template <int Rows, int Columns, int ThreadRows, int ThreadColumns, int Steps, int Stages, int Threads>
class CudaCoreMath {
  static constexpr int squares = ThreadColumns / 4;
  static constexpr int threads_down = Rows / ThreadRows;
  static constexpr int threads_across = Columns / ThreadColumns;

 public:
  using Element = float;
  static constexpr int rows = Rows, columns = Columns;
  static constexpr int threads = Threads, slices = threads / (threads_down * threads_across);
  static constexpr int step_depth = 4 * slices, steps = Steps, stages = Stages;
  static constexpr int line_spacing = 4;

  struct Fragments {
    float a[ThreadRows][4];
    float b[ThreadColumns][4];
  };

  template <class TileA, class TileB>
  __device__ __forceinline__ Fragments load(TileA& a, TileB& b, int step) const {
    Fragments fragments;
    load_factor(fragments.a, a, down_, step);
    load_factor(fragments.b, b, across_, step);
    return fragments;
  }

  __device__ __forceinline__ void multiply(const Fragments& fragments) {
#pragma unroll
    for (int k = 0; k < 4; ++k) {
#pragma unroll
      for (int i = 0; i < ThreadRows; ++i) {
#pragma unroll
        for (int j = 0; j < ThreadColumns; ++j) {
          sums_[i][j / 4][j % 4] = fmaf(fragments.a[i][k], fragments.b[j][k], sums_[i][j / 4][j % 4]);
        }
      }
    }
  }

  template <class Staging>
  __device__ __forceinline__ void store(Staging& staging) const {
#pragma unroll
    for (int i = 0; i < ThreadRows; ++i) {
      const unsigned row = 4 * (i / 4 * threads_down + down_);
#pragma unroll
      for (int square = 0; square < squares; ++square) {
        staging.chunk_below(slice_ * Rows + row, square * threads_across + across_, i % 4) = sums_[i][square];
      }
    }
  }

 private:
  template <int Reach, class Tile>
  __device__ __forceinline__ void load_factor(float (&values)[Reach][4], Tile& tile, unsigned position,
                                              int step) const {
    const unsigned k_quad = step * slices + slice_;

#pragma unroll
    for (int square = 0; square < Reach / 4; ++square) {
      const unsigned row_quad = square * (Tile::rows / Reach) + position;
#pragma unroll
      for (int line = 0; line < 4; ++line) {
        const Quad quad = Tile::k_major ? tile.chunk_below(4 * row_quad, k_quad, line)
                                        : tile.chunk_below(4 * k_quad, row_quad, line);
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          (Tile::k_major ? values[4 * square + line][i] : values[4 * square + i][line]) = quad[i];
        }
      }
    }
  }

  // Lanes zigzag over pairs of rows. In every four of them, two then share each address in `a` and two each
  // address in `b`, which lets shared memory serve a 16-byte load in two turns instead of four.
  const unsigned slice_ = threadIdx.x / (threads_down * threads_across);
  const unsigned down_ = (threadIdx.x / (2 * threads_across) * 2 + threadIdx.x % 2) % threads_down;
  const unsigned across_ = threadIdx.x / 2 % threads_across;

  Quad sums_[ThreadRows][squares] = {};
};

}  // namespace tandem::detail::cuda::gemm
