#pragma once

#include "rows.cuh"

// For kernels that sum down the columns of a matrix, as the gradient of a bias does.
namespace tandem::detail::cuda {

inline constexpr int warps_per_block = usual_block / warp_size;

/// The grid's x picks a strip of columns, of which each lane has `n`. Its y and the warps share the rows.
template <int n>
struct ColumnStrips {
  /// It follows from the shape alone, as the order of the sums must.
  static dim3 grid(int64_t rows, int64_t width) {
    constexpr int64_t fewest_rows = 4 * warps_per_block;
    constexpr int64_t most_subtotals = 128;

    const int64_t strips = ceil_div(width, n * warp_size);
    const int64_t room = std::min(most_subtotals, max_summing_blocks / std::max<int64_t>(strips, 1));
    return dim3(strips, std::max<int64_t>(1, std::min(rows / fewest_rows, room)));
  }

  static __device__ RowPart<n> part(int64_t width) {
    const int64_t column = (int64_t{blockIdx.x} * warp_size + threadIdx.x % warp_size) * n;
    return {column, width - column};
  }

  static __device__ int64_t first_row() { return blockIdx.y * warps_per_block + threadIdx.x / warp_size; }
  static __device__ int64_t row_step() { return gridDim.y * warps_per_block; }
};

/// The sum over all threads of such a grid that have the same columns.
template <class Sums>
struct StripSum {
  Sums* subtotals;  ///< Scratch memory, one for each lane of each block.
  unsigned* tickets;

  /// The block of a strip that ends last adds up the subtotals, and its first warp calls `finish(sums)`.
  template <class Finish>
  __device__ void operator()(Sums sums, Finish finish) const {
    const int warp = threadIdx.x / warp_size;
    sums = over_warps(sums);

    if (gridDim.y > 1) {
      Sums* of_lane = subtotals + blockIdx.x * gridDim.y * warp_size + threadIdx.x % warp_size;
      if (warp == 0) of_lane[blockIdx.y * warp_size] = sums;
      if (!is_last_block(tickets + blockIdx.x, gridDim.y)) return;

      sums = {};
      for (int block = warp; block < gridDim.y; block += warps_per_block) {
        sums += of_lane[block * warp_size];
      }
      sums = over_warps(sums);
    }
    if (warp == 0) finish(sums);
  }

  /// The first warp gets, in each lane, the sum over that lane of all warps.
  static __device__ Sums over_warps(Sums sums) {
    __shared__ Sums of_thread[usual_block];
    of_thread[threadIdx.x] = sums;
    __syncthreads();

    for (int warp = 1; warp < warps_per_block && threadIdx.x < warp_size; ++warp) {
      sums += of_thread[warp * warp_size + threadIdx.x];
    }
    return sums;
  }
};

}  // namespace tandem::detail::cuda
