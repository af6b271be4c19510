#pragma once

#include <algorithm>

#include "../cooperate.cuh"
#include "epilogue.cuh"
#include "shared_tile.cuh"

namespace tandem::detail::cuda::gemm {

/// How K is divided among the `gridDim.y` blocks that share an output tile.
struct SplitK {
  int depth;          ///< Values of K for each block.
  float* partials;    ///< A record for each block, those of one tile side by side.
  unsigned* tickets;  ///< A counter for each tile.
};

/// The position of a block's tile in the output.
struct Corner {
  int64_t batch, row, column;
};

/// Gathers the sums of a block's slices in shared memory, adds them up, and sends them through the epilogue
/// in whole lines.
///
/// If K is split among blocks, each publishes its sums and draws a ticket, and the last to arrive adds up all
/// of them from the first to the last. So no block waits, and the order of arrival cannot change a bit.
template <class Math>
class TileWriter {
  static constexpr int quads_per_row = Math::columns / 4;
  static constexpr int rows_per_pass = std::min(Math::threads / quads_per_row, Math::rows);
  static constexpr int passes_per_band = std::min(Math::rows / rows_per_pass, 4);
  static constexpr int rows_per_band = passes_per_band * rows_per_pass;

 public:
  using Staging = SharedTile<float, Math::slices * Math::rows, Math::columns, Math::line_spacing>;

  /// A block's tile, then its row sums.
  static constexpr int record_length = Math::rows * Math::columns + Math::rows;

  __device__ __forceinline__ TileWriter(const Problem& problem, Corner corner)
      : problem_(problem), corner_(corner), bias_(bias_from<4>(problem, corner.column + 4 * quad_)) {}

  /// `row_sum` belongs to row `threadIdx.x`, and is stored if `sums_rows`.
  __device__ __forceinline__ void write(const Math& math, Staging& staging, const SplitK& split,
                                        bool sums_rows, float row_sum) const {
    math.store(staging);
    __syncthreads();

    const bool is_split = gridDim.y > 1;
    float* records = split.partials + size_t{blockIdx.x} * gridDim.y * record_length;

    if (is_split) {
      publish(records + blockIdx.y * record_length, staging, row_sum);
      if (!is_last_block(split.tickets + blockIdx.x, gridDim.y)) return;
    }

#pragma unroll 1
    for (int row = first_row_; row < Math::rows; row += rows_per_band) {
      Band band = is_split ? sum_records(records, row) : sum_slices(staging, row);
#pragma unroll
      for (Quad& quad : band.quads) {
        quad += bias_;
      }
      finish_quads(problem_, {corner_.batch, corner_.row + row, rows_per_pass, corner_.column + 4 * quad_},
                   band.quads);
    }

    if (sums_rows && threadIdx.x < Math::rows && corner_.row + threadIdx.x < problem_.m) {
      problem_.out.row_sums[corner_.row + threadIdx.x] = is_split ? sum_row_records(records) : row_sum;
    }
  }

 private:
  /// A thread's share of some rows: enough to hide the latency of memory, and few enough to keep code small.
  struct Band {
    Quad quads[passes_per_band];
  };

  __device__ __forceinline__ Band sum_slices(Staging& staging, int row) const {
    Band band = {};
#pragma unroll
    for (int slice = 0; slice < Math::slices; ++slice) {
#pragma unroll
      for (int pass = 0; pass < passes_per_band; ++pass) {
        band.quads[pass] += staging.chunk(slice * Math::rows + row + pass * rows_per_pass, quad_);
      }
    }
    return band;
  }

  __device__ __forceinline__ Quad& quad_in(float* record, int row) const {
    return reinterpret_cast<Quad*>(record)[row * quads_per_row + quad_];
  }

  static __device__ __forceinline__ float& row_sum_in(float* record) {
    return record[Math::rows * Math::columns + threadIdx.x];
  }

  __device__ __forceinline__ void publish(float* record, Staging& staging, float row_sum) const {
#pragma unroll 1
    for (int row = first_row_; row < Math::rows; row += rows_per_band) {
      const Band band = sum_slices(staging, row);
#pragma unroll
      for (int pass = 0; pass < passes_per_band; ++pass) {
        quad_in(record, row + pass * rows_per_pass) = band.quads[pass];
      }
    }
    if (threadIdx.x < Math::rows) row_sum_in(record) = row_sum;
  }

  __device__ __forceinline__ Band sum_records(float* records, int row) const {
    Band band = {};
#pragma unroll 4
    for (unsigned block = 0; block < gridDim.y; ++block) {
#pragma unroll
      for (int pass = 0; pass < passes_per_band; ++pass) {
        band.quads[pass] += quad_in(records + block * record_length, row + pass * rows_per_pass);
      }
    }
    return band;
  }

  static __device__ __forceinline__ float sum_row_records(float* records) {
    float sum = 0;
#pragma unroll 4
    for (unsigned block = 0; block < gridDim.y; ++block) {
      sum += row_sum_in(records + block * record_length);
    }
    return sum;
  }

  const Problem& problem_;
  const Corner corner_;
  const int quad_ = threadIdx.x % quads_per_row;
  const int first_row_ = threadIdx.x / quads_per_row;
  const Quad bias_;
};

}  // namespace tandem::detail::cuda::gemm
