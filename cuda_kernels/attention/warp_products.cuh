#pragma once

#include <tandem/core/detail/pack.cuh>

#include "../ptx/mma.cuh"
#include "strip.cuh"

// The two products of which attention is made, for a warp's rows. `a` and `b` are SharedTiles.
//
//   dots(a, b)                        the warp's rows of a @ b^T
//   add_weighted(sums, weights, b)    sums += weights @ b, where pair p of `sums` is at `sum_column(p)`
//
// What the first gives is laid out as the second takes it, so scores never leave the registers.
namespace tandem::detail::cuda::attention {

/// For bfloat16, from sm_80 on.
struct OnTensorCores {
  static __device__ __forceinline__ int sum_column(int pair) { return 8 * pair + 2 * place_in_quad(); }

  template <class A, class B>
  static __device__ __forceinline__ Strip<B::lines> dots(A& a, B& b) {
    const unsigned lane = threadIdx.x % warp_size;
    const unsigned a_line = threadIdx.x / warp_size * rows_per_warp + lane % 16;
    const unsigned b_line = lane / 16 * 8 + lane % 8;
    Strip<B::lines> result = {};

#pragma unroll
    for (int k = 0; k < B::length / 16; ++k) {
      uint32_t left[4];
      ptx::load_matrices<false>(left, &a.chunk(a_line, 2 * k + lane / 16));

#pragma unroll
      for (int j = 0; j < B::lines / 16; ++j) {
        uint32_t right[4];
        ptx::load_matrices<false>(right, &b.chunk_below(b_line, 2 * k + lane / 8 % 2, 16 * j));
        ptx::mma_bf16(result.values[2 * j], left, right[0], right[1]);
        ptx::mma_bf16(result.values[2 * j + 1], left, right[2], right[3]);
      }
    }
    return result;
  }

  template <class B>
  static __device__ __forceinline__ void add_weighted(Strip<B::length>& sums, Strip<B::lines>& weights,
                                                      B& b) {
    const unsigned lane = threadIdx.x % warp_size;

#pragma unroll
    for (int k = 0; k < B::lines / 16; ++k) {
      uint32_t left[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        left[i] = pack_bfloat16(weights.at(i % 2, 2 * k + i / 2, 0), weights.at(i % 2, 2 * k + i / 2, 1));
      }

#pragma unroll
      for (int j = 0; j < B::length / 16; ++j) {
        uint32_t right[4];
        ptx::load_matrices<true>(right, &b.chunk_below(lane % 16, 2 * j + lane / 16, 16 * k));
        ptx::mma_bf16(sums.values[2 * j], left, right[0], right[1]);
        ptx::mma_bf16(sums.values[2 * j + 1], left, right[2], right[3]);
      }
    }
  }
};

/// For float32, and for GPUs whose tensor cores lack bfloat16. A lane reads four elements at a time.
struct OnCudaCores {
  static __device__ __forceinline__ int sum_column(int pair) {
    return pair / 2 * 16 + 4 * place_in_quad() + pair % 2 * 2;
  }

  template <class A, class B>
  static __device__ __forceinline__ Strip<B::lines> dots(A& a, B& b) {
    Strip<B::lines> result = {};

#pragma unroll 2
    for (int k = 0; k < B::length; k += 4) {
      const Four left[2] = {read(a, own_row(0), k), read(a, own_row(1), k)};

#pragma unroll
      for (int j = 0; j < B::lines / 4; ++j) {
        const Four right = read(b, 2 * place_in_quad() + j % 2, k, j / 2 * 8);
#pragma unroll
        for (int i = 0; i < 8; ++i) {
          result.at(i % 2, j / 2, j % 2) += left[i % 2][i / 2] * right[i / 2];
        }
      }
    }
    return result;
  }

  /// The lanes of a quad take turns to share their weights.
  template <class B>
  static __device__ __forceinline__ void add_weighted(Strip<B::length>& sums, Strip<B::lines>& weights,
                                                      B& b) {
#pragma unroll 1
    for (int owner = 0; owner < 4; ++owner) {
#pragma unroll
      for (int k = 0; k < B::lines / 4; ++k) {
        const float left[2] = {__shfl_sync(all_lanes, weights.at(0, k / 2, k % 2), owner, 4),
                               __shfl_sync(all_lanes, weights.at(1, k / 2, k % 2), owner, 4)};

#pragma unroll
        for (int j = 0; j < B::length / 16; ++j) {
          const Four right = read(b, 2 * owner + k % 2, sum_column(2 * j), k / 2 * 8);
#pragma unroll
          for (int i = 0; i < 8; ++i) {
            sums.at(i / 4, 2 * j + i / 2 % 2, i % 2) += left[i / 4] * right[i % 4];
          }
        }
      }
    }
  }

 private:
  using Four = Pack<float, 4>;

  /// `offset` is a multiple of 8 lines.
  template <class Tile>
  static __device__ __forceinline__ Four read(Tile& tile, unsigned line, unsigned column, int offset = 0) {
    return convert_all<float>(
        load<4>(&tile.chunk_below(line, column / Tile::chunk_length, offset)[column % Tile::chunk_length]));
  }
};

#if __CUDA_ARCH__ >= 800
template <class T>
using WarpProducts = std::conditional_t<std::is_same_v<T, BFloat16>, OnTensorCores, OnCudaCores>;
#else
template <class T>
using WarpProducts = OnCudaCores;
#endif

}  // namespace tandem::detail::cuda::attention
