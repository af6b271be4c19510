#pragma once

#include "../../ptx/tma.cuh"
#include "pipeline.cuh"

namespace tandem::detail::cuda::gemm {

/// The one thread of a block that has the TMA fill the ring. It runs ahead of the consumers as far as the
/// ring lets it, so the next tile's first stages arrive during an epilogue.
template <class Shape>
class Producer {
 public:
  __device__ __forceinline__ Producer(typename Shape::Storage& shared, const TensorMaps& maps)
      : shared_(shared), maps_(maps) {}

  __device__ __forceinline__ void run(const Problem& problem) {
    const Schedule<Shape> schedule(problem);

    for (unsigned turn = schedule.first_turn(); turn < schedule.turns(); turn += schedule.clusters()) {
      const TileCorner corner = schedule.corner(turn);

      for (int i = 0; i < schedule.stages_per_tile(); ++i) {
        load_factors(corner, i * Shape::depth);
      }
      if (Shape::can_mask && problem.out.mask) load_mask(corner);
    }

    // The other block's consumers still arrive at our barriers, so this block must not end before they have.
    for (int i = 0; i < Shape::stages; ++i, cursor_.advance()) {
      await_empty();
    }
  }

 private:
  template <bool KMajor>
  static __device__ __forceinline__ ptx::BoxCorner factor_corner(int row, int k) {
    return KMajor ? ptx::BoxCorner{k, row} : ptx::BoxCorner{row, k};
  }

  __device__ __forceinline__ void await_empty() { shared_.empty[cursor_.stage].await(cursor_.parity ^ 1); }

  /// Each block of the cluster fetches its part of `b` for all of them.
  __device__ __forceinline__ void load_factors(TileCorner corner, int k) {
    constexpr int b_boxes_per_block = Shape::b_boxes / Shape::cluster_size;
    constexpr uint16_t whole_cluster = (1 << Shape::cluster_size) - 1;
    auto& stage = shared_.ring[cursor_.stage];
    ptx::Barrier& full = shared_.full[cursor_.stage];

    await_empty();
    full.arrive_expecting(sizeof(stage));

#pragma unroll
    for (int consumer = 0; consumer < Shape::consumers; ++consumer) {
      const int row = corner.row + consumer * factor_box_lines;
      ptx::load_box(&stage.a(consumer), maps_.a, factor_corner<Shape::a_k_major>(row, k), full);
    }
#pragma unroll
    for (int i = 0; i < b_boxes_per_block; ++i) {
      const int box = Schedule<Shape>::rank() * b_boxes_per_block + i;
      const int column = corner.column + box * factor_box_lines;
      ptx::multicast_box(&stage.b(box), maps_.b, factor_corner<Shape::b_k_major>(column, k), full,
                         whole_cluster);
    }
    cursor_.advance();
  }

  __device__ __forceinline__ void load_mask(TileCorner corner) {
    for (int column = 0; column < Shape::columns; column += Shape::mask_stage_columns, cursor_.advance()) {
      ptx::Barrier& full = shared_.full[cursor_.stage];

      await_empty();
      full.arrive_expecting(2 * Shape::consumers * sizeof(FactorBox));

#pragma unroll
      for (int box = 0; box < 2 * Shape::consumers; ++box) {
        const ptx::BoxCorner from = {.index = corner.column + column + box % 2 * Shape::depth,
                                     .line = corner.row + box / 2 * factor_box_lines};
        ptx::load_box(&shared_.ring[cursor_.stage].mask(box / 2, box % 2), maps_.mask, from, full);
      }
    }
  }

  typename Shape::Storage& shared_;
  const TensorMaps& maps_;
  Cursor<Shape> cursor_;
};

}  // namespace tandem::detail::cuda::gemm
