#pragma once

#include "../../launch.cuh"
#include "../../ptx/barrier.cuh"
#include "tensor_maps.h"

// What the warps of the Hopper kernel share: its shape, its shared memory, and the order of its tiles.
namespace tandem::detail::cuda::gemm {

/// A box in shared memory, in the TMA's swizzle: 16-byte chunks are permuted by XOR with their line's number.
template <int Lines>
struct alignas(1024) Box {
  char bytes[Lines][box_line_bytes];

  template <class T>
  __device__ __forceinline__ T& at(unsigned line, unsigned byte) {
    return reinterpret_cast<T&>(bytes[line][byte ^ line % 8 * 16]);
  }
};

/// 64 rows of a factor by one stage's depth, whichever way the factor lies.
using FactorBox = Box<factor_box_lines>;
using OutputBox = Box<output_box_lines>;

template <class T, int Columns, bool AKMajor, bool BKMajor>
struct HopperShape {
  using Element = T;
  static constexpr bool a_k_major = AKMajor, b_k_major = BKMajor;

  /// Each consumer is a warpgroup, with one box of `a` to itself. One more warpgroup produces.
  static constexpr int consumers = 2, consumer_warps = 4 * consumers;
  static constexpr int threads = 128 * (1 + consumers);

  static constexpr int rows = consumers * factor_box_lines, columns = Columns;
  static constexpr int depth = box_line_bytes / sizeof(T);
  static constexpr int b_boxes = columns / factor_box_lines;

  /// The blocks of a cluster take tiles one below the other, which need the same boxes of `b`.
  static constexpr int cluster_size = 2;
  static constexpr int band_height = 8;

  /// Each gradient of Linear has an epilogue of its own, which is compiled only into its layout.
  static constexpr bool can_mask = AKMajor && !BKMajor;
  static constexpr bool can_sum_rows = !AKMajor;

  /// A tile's mask follows its factors through the ring, as stages of two boxes for each consumer.
  static constexpr int mask_stage_columns = 2 * depth;

  struct Stage {
    FactorBox boxes[consumers + b_boxes];

    __device__ FactorBox& a(int consumer) { return boxes[consumer]; }
    __device__ FactorBox& b(int index) { return boxes[consumers + index]; }
    __device__ FactorBox& mask(int consumer, int index) { return boxes[2 * consumer + index]; }
  };
  static constexpr int stages = 192 * 1024 / sizeof(Stage);

  struct Storage {
    Stage ring[stages];
    OutputBox out[consumer_warps][2];
    Box<8> ones;
    ptx::Barrier full[stages];   ///< The stage's bytes have landed.
    ptx::Barrier empty[stages];  ///< All its readers, in the whole cluster, are done with it.
  };
};

/// A place in the ring of stages.
template <class Shape>
struct Cursor {
  int stage = 0;
  unsigned parity = 0;  ///< Of the laps so far.

  __device__ __forceinline__ void advance() {
    if (++stage == Shape::stages) {
      stage = 0;
      parity ^= 1;
    }
  }
};

struct TileCorner {
  int row, column;
};

/// Deals the tiles out to the clusters, which stay until none is left.
///
/// The order runs down a band of `band_height` clusters' rows before it moves right. The tiles in work at one
/// time then form a rough square, which asks the least of memory: L2 serves the rest.
template <class Shape>
class Schedule {
 public:
  __host__ __device__ explicit Schedule(const Problem& problem)
      : down_(ceil_div(problem.m, Shape::cluster_size * Shape::rows)),
        across_(ceil_div(problem.n, Shape::columns)),
        stages_per_tile_(ceil_div(problem.k, Shape::depth)) {}

  __host__ __device__ unsigned turns() const { return down_ * across_; }
  __device__ int stages_per_tile() const { return stages_per_tile_; }

  static __device__ unsigned rank() { return blockIdx.x % Shape::cluster_size; }
  static __device__ unsigned first_turn() { return blockIdx.x / Shape::cluster_size; }
  static __device__ unsigned clusters() { return gridDim.x / Shape::cluster_size; }

  /// This block's tile. It may lie wholly below the output: the block still has boxes to fetch for the other.
  __device__ __forceinline__ TileCorner corner(unsigned turn) const {
    const unsigned turns_per_band = Shape::band_height * across_;
    const unsigned top = turn / turns_per_band * Shape::band_height;
    const unsigned height = min(down_ - top, unsigned{Shape::band_height});
    const unsigned in_band = turn % turns_per_band;

    return {.row = static_cast<int>(((top + in_band % height) * Shape::cluster_size + rank()) * Shape::rows),
            .column = static_cast<int>(in_band / height * Shape::columns)};
  }

 private:
  unsigned down_, across_;
  int stages_per_tile_;
};

}  // namespace tandem::detail::cuda::gemm
