#pragma once

#include "../../ptx/mma.cuh"
#include "../../ptx/tma.cuh"
#include "../../ptx/wgmma.cuh"
#include "../epilogue.cuh"
#include "pipeline.cuh"

namespace tandem::detail::cuda::gemm {

/// The epilogue of one consumer warp, for its 16 rows of a tile. It works in registers, and hands box after
/// box to the TMA. The warp owns two boxes, so it never waits for another warp, and the last stores of a tile
/// drain while the next tile is multiplied.
template <int Columns>
class WarpWriter {
 public:
  using Sums = float[Columns / 2];

  __device__ __forceinline__ WarpWriter(const Problem& problem, const CUtensorMap& map, OutputBox (&boxes)[2])
      : problem_(problem), map_(map), boxes_(boxes) {}

  __device__ __forceinline__ void add_bias(Sums& sums, TileCorner corner) const {
    const int first = corner.column + lane_ % 4 * 2;
    const int columns_left = static_cast<int>(problem_.n) - first;

#pragma unroll
    for (int group = 0; group < Columns / 8; ++group) {
      const Pack<float, 2> bias =
          8 * group < columns_left ? load<2>(problem_.out.bias + first + 8 * group) : Pack<float, 2>{};
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        sums[4 * group + i] += bias[i % 2];
      }
    }
  }

  static __device__ __forceinline__ void apply_relu(Sums& sums) {
#pragma unroll
    for (float& sum : sums) {
      sum = functors::Relu{}(sum);
    }
  }

  /// For the 64 columns that begin at `sums`. ldmatrix deals the mask out just as wgmma dealt the sums.
  __device__ __forceinline__ void apply_mask(float* sums, FactorBox& mask, int first_line) const {
#pragma unroll
    for (int byte = 0; byte < box_line_bytes; byte += 32, sums += 8) {
      uint32_t words[4];
      ptx::load_matrices<false>(words, &mask.at<char>(first_line + lane_ % 16, byte + lane_ / 16 * 16));

      Pack<BFloat16, 8> activations;
      memcpy(&activations, words, sizeof(words));
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        sums[i] = functors::ReluBackward{}(sums[i], static_cast<float>(activations[i]));
      }
    }
  }

  /// Every column of `a @ ones` is the sum, and each lane has two of them for each of its two rows.
  __device__ __forceinline__ void write_row_sums(const float (&sums)[4], TileCorner corner) const {
    const int row = corner.row + lane_ / 4 + 8 * (lane_ % 4);
    if (lane_ % 4 < 2 && row < problem_.m) problem_.out.row_sums[row] = lane_ % 4 == 0 ? sums[0] : sums[2];
  }

  template <class T>
  __device__ __forceinline__ void write(const Sums& sums, TileCorner corner) const {
    constexpr int box_columns = box_line_bytes / sizeof(T);
#pragma unroll
    for (int i = 0; i < Columns / box_columns; ++i) {
      OutputBox& box = boxes_[i % 2];
      if (lane_ == 0) ptx::await_stores_read<1>();
      __syncwarp();

      fill<T>(box, &sums[i * box_columns / 2]);
      ptx::fence_async_proxy();
      __syncwarp();
      if (lane_ == 0) ptx::store_box(map_, {corner.column + i * box_columns, corner.row}, &box);
    }
  }

  /// Shared memory has to outlive the stores that read it.
  __device__ __forceinline__ void drain() const {
    if (lane_ == 0) ptx::await_stores_read<0>();
  }

 private:
  /// Each round covers 32 bytes of all 16 lines.
  template <class T>
  __device__ __forceinline__ void fill(OutputBox& box, const float* sums) const {
#pragma unroll
    for (int byte = 0; byte < box_line_bytes; byte += 32, sums += 16 / sizeof(T)) {
      if constexpr (std::is_same_v<T, float>) {
        box.at<float2>(lane_ / 4, byte + lane_ % 4 * 8) = {sums[0], sums[1]};
        box.at<float2>(lane_ / 4 + 8, byte + lane_ % 4 * 8) = {sums[2], sums[3]};
      } else {
        ptx::store_matrices(&box.at<char>(lane_ % 16, byte + lane_ / 16 * 16),
                            {pack_bfloat16(sums[0], sums[1]), pack_bfloat16(sums[2], sums[3]),
                             pack_bfloat16(sums[4], sums[5]), pack_bfloat16(sums[6], sums[7])});
      }
    }
  }

  const Problem& problem_;
  const CUtensorMap& map_;
  OutputBox (&boxes_)[2];
  const int lane_ = threadIdx.x % 32;
};

}  // namespace tandem::detail::cuda::gemm
