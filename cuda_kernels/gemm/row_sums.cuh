#pragma once

#include "shared_tile.cuh"

namespace tandem::detail::cuda::gemm {

/// Sums the rows of `a` over K from its tiles in shared memory, which makes the bias gradient nearly free.
/// The threads form `parts`, each of which covers all the rows and some of the depth.
template <class Tile, int Threads>
class RowSums {
  static constexpr int rows_per_thread = Tile::k_major ? 1 : Tile::chunk_length;
  static constexpr int threads_per_part = Tile::rows / rows_per_thread;
  static constexpr int parts = Threads / threads_per_part;
  static constexpr int passes = (Tile::k_major ? Tile::chunks_per_line : Tile::depth) / parts;

 public:
  /// Padded, so that a warp reads its 32 rows from 32 banks.
  using Exchange = float[rows_per_thread][Threads + 32 / rows_per_thread];

  __device__ __forceinline__ void add(Tile& tile) {
    const unsigned across = threadIdx.x % threads_per_part;

    // K-major sums are rare. As a loop they stay a branch, and cost Linear's other products nothing.
#pragma unroll(Tile::k_major ? 1 : passes)
    for (int pass = 0; pass < passes; ++pass) {
      const unsigned along = threadIdx.x / threads_per_part + pass * parts;
      const auto chunk = Tile::k_major ? tile.chunk(across, along) : tile.chunk(along, across);
#pragma unroll
      for (int i = 0; i < Tile::chunk_length; ++i) {
        sums_[i % rows_per_thread] += static_cast<float>(chunk[i]);
      }
    }
  }

  /// For the whole block to call. Thread i receives the sum of row i.
  __device__ __forceinline__ float total(Exchange& exchange) const {
#pragma unroll
    for (int i = 0; i < rows_per_thread; ++i) {
      exchange[i][threadIdx.x] = sums_[i];
    }
    __syncthreads();

    float sum = 0;
    if (threadIdx.x < Tile::rows) {
#pragma unroll 16
      for (int part = 0; part < parts; ++part) {
        sum +=
            exchange[threadIdx.x % rows_per_thread][part * threads_per_part + threadIdx.x / rows_per_thread];
      }
    }
    __syncthreads();
    return sum;
  }

 private:
  Pack<float, rows_per_thread> sums_ = {};
};

}  // namespace tandem::detail::cuda::gemm
