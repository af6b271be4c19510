#pragma once

#include "writer.cuh"

namespace tandem::detail::cuda::gemm {

/// One warp of the two warpgroups that multiply, straight from shared memory. Each warpgroup has 64 rows of
/// the tile, and each warp 16 of those.
template <class Shape>
class Consumer {
 public:
  /// `warp` counts the consumers' warps.
  __device__ __forceinline__ Consumer(typename Shape::Storage& shared, const Problem& problem,
                                      const TensorMaps& maps, int warp)
      : shared_(shared), problem_(problem), writer_(problem, maps.out, shared.out[warp]), warp_(warp) {}

  __device__ __forceinline__ void run() {
    const Schedule<Shape> schedule(problem_);

    for (unsigned turn = schedule.first_turn(); turn < schedule.turns(); turn += schedule.clusters()) {
      TileCorner corner = schedule.corner(turn);
      corner.row += warp_ * output_box_lines;

      if (Shape::can_sum_rows && problem_.out.row_sums && corner.column == 0) {
        multiply_tile<Shape::can_sum_rows>(schedule.stages_per_tile());
        writer_.write_row_sums(row_sums_, corner);
      } else {
        multiply_tile<false>(schedule.stages_per_tile());
      }
      finish_tile(corner);
    }
    writer_.drain();
  }

 private:
  using Element = typename Shape::Element;

  __device__ __forceinline__ typename Shape::Stage& await_stage() {
    shared_.full[cursor_.stage].await(cursor_.parity);
    return shared_.ring[cursor_.stage];
  }

  /// To every producer of the cluster, since each of them writes to this block's stage.
  __device__ __forceinline__ void release(int stage) {
    const unsigned lane = threadIdx.x % 32;
    if (lane < Shape::cluster_size) shared_.empty[stage].arrive_in(lane);
  }

  /// A stage's wgmmas are queued before those of the stage before have ended, so the tensor cores never idle.
  template <bool SumsRows>
  __device__ __forceinline__ void multiply_tile(int stages) {
    // Any path on which the compiler could move the sums amid the wgmmas would make it wait for each of them.
    __builtin_assume(stages > 0);
    pin_sums<SumsRows>();

    int previous = 0;
#pragma unroll 1
    for (int i = 0; i < stages; ++i, cursor_.advance()) {
      start_wgmmas<SumsRows>(await_stage(), i > 0);

      ptx::await_wgmmas<1>();
      if (i > 0) release(previous);
      previous = cursor_.stage;
    }

    ptx::await_wgmmas<0>();
    pin_sums<SumsRows>();
    release(previous);
  }

  template <bool SumsRows>
  __device__ __forceinline__ void pin_sums() {
    ptx::pin(sums_);
    if constexpr (SumsRows) ptx::pin(row_sums_);
  }

  /// Four steps of 32 bytes use a stage up. The bias gradient is one more product: `a` times a column of
  /// ones.
  template <bool SumsRows>
  __device__ __forceinline__ void start_wgmmas(typename Shape::Stage& stage, bool keep) {
    constexpr int steps = 4;
    constexpr int a_step = (Shape::a_k_major ? box_line_bytes : sizeof(FactorBox)) / steps;
    constexpr int b_step = (Shape::b_k_major ? box_line_bytes : sizeof(FactorBox)) / steps;

    uint64_t a = ptx::describe_matrix(&stage.a(warp_ / 4), sizeof(FactorBox));
    uint64_t b = ptx::describe_matrix(&stage.b(0), sizeof(FactorBox));
    const uint64_t ones = ptx::describe_matrix(&shared_.ones, sizeof(FactorBox));

    ptx::begin_wgmmas();
#pragma unroll
    for (int step = 0; step < steps; ++step, keep = true) {
      ptx::wgmma<Element, Shape::a_k_major, Shape::b_k_major>(sums_, a, b, keep);
      if constexpr (SumsRows) ptx::narrow_wgmma<Shape::a_k_major>(row_sums_, a, ones, keep);

      a = ptx::advance_matrix(a, a_step);
      b = ptx::advance_matrix(b, b_step);
    }
    ptx::commit_wgmmas();
  }

  __device__ __forceinline__ void finish_tile(TileCorner corner) {
    if (problem_.out.bias) writer_.add_bias(sums_, corner);
    if (problem_.out.relu) writer_.apply_relu(sums_);
    if (Shape::can_mask && problem_.out.mask) apply_mask();

    if (sizeof(Element) == 2 && problem_.out.is_bfloat16) {
      writer_.template write<BFloat16>(sums_, corner);
    } else {
      writer_.template write<float>(sums_, corner);
    }
  }

  __device__ __forceinline__ void apply_mask() {
#pragma unroll
    for (int column = 0; column < Shape::columns; column += Shape::mask_stage_columns, cursor_.advance()) {
      auto& stage = await_stage();
#pragma unroll
      for (int box = 0; box < 2; ++box) {
        float* sums = &sums_[(column + box * Shape::depth) / 2];
        writer_.apply_mask(sums, stage.mask(warp_ / 4, box), warp_ % 4 * output_box_lines);
      }
      __syncwarp();
      release(cursor_.stage);
    }
  }

  typename Shape::Storage& shared_;
  const Problem& problem_;
  const WarpWriter<Shape::columns> writer_;
  const int warp_;

  Cursor<Shape> cursor_;
  float sums_[Shape::columns / 2] = {};
  float row_sums_[4] = {};
};

}  // namespace tandem::detail::cuda::gemm
