#pragma once

#include <algorithm>

#include "../ptx/async_copy.cuh"
#include "problem.h"
#include "shared_tile.cuh"

namespace tandem::detail::cuda::gemm {

/// How a block's threads cover a tile: neighbours take neighbouring pieces of `Width` elements, so that each
/// pass is some whole lines.
template <class Tile, int Threads, int Width>
struct Sweep {
  static constexpr int threads_per_line = Tile::length / Width;
  static constexpr int lines_per_pass = Threads / threads_per_line;
  static constexpr int passes = Tile::lines / lines_per_pass;
  static_assert(passes * lines_per_pass == Tile::lines);

  static __device__ __forceinline__ int first_line() { return threadIdx.x / threads_per_line; }
  static __device__ __forceinline__ int index() { return threadIdx.x % threads_per_line * Width; }
};

/// A tile in global memory, as one thread sees it.
struct TileSource {
  const char* piece;  ///< The thread's first.
  int64_t pass_bytes;
  int lines, length;  ///< How much of the tile exists.
};

template <int Threads, int Width, class Tile>
__device__ __forceinline__ void copy_tile_async(Tile& tile, TileSource source) {
  using Pieces = Sweep<Tile, Threads, Width>;
  const int lines_left = Pieces::index() < source.length ? source.lines - Pieces::first_line() : 0;

#pragma unroll(Width == 1 ? 4 : Pieces::passes)
  for (int pass = 0; pass < Pieces::passes; ++pass, source.piece += source.pass_bytes) {
    const int line = pass * Pieces::lines_per_pass;
    auto& place = tile.element(Pieces::first_line() + line, Pieces::index());
    ptx::copy_async<Width * sizeof(place)>(&place, source.piece, line < lines_left);
  }
}

/// cp.async moves no less than four bytes, and cannot widen, so single bfloat16s pass through registers.
template <int Threads, class Tile>
__device__ __forceinline__ void copy_tile_of_bfloat16(Tile& tile, TileSource source) {
  using Pieces = Sweep<Tile, Threads, 1>;
  constexpr int in_flight = std::min(int{Pieces::passes}, sizeof(typename Tile::Element) == 2 ? 16 : 4);
  const int lines = Pieces::index() < source.length ? source.lines : 0;

#pragma unroll 1
  for (int line = Pieces::first_line(); line < Tile::lines; line += in_flight * Pieces::lines_per_pass) {
    BFloat16 values[in_flight] = {};
#pragma unroll
    for (int i = 0; i < in_flight; ++i, source.piece += source.pass_bytes) {
      if (line + i * Pieces::lines_per_pass < lines)
        values[i] = *reinterpret_cast<const BFloat16*>(source.piece);
    }
#pragma unroll
    for (int i = 0; i < in_flight; ++i) {
      tile.element(line + i * Pieces::lines_per_pass, Pieces::index()) =
          static_cast<typename Tile::Element>(values[i]);
    }
  }
}

/// Out of line, or its many addresses would sit in registers all through the main loop.
template <int Threads, class Tile>
__device__ __noinline__ void copy_tile_by_element(Tile& tile, TileSource source, int element_bytes) {
  __builtin_assume(__isShared(&tile));
  __builtin_assume(__isGlobal(source.piece));

  if constexpr (sizeof(typename Tile::Element) == 4) {
    if (element_bytes == 4) return copy_tile_async<Threads, 1>(tile, source);
  }
  copy_tile_of_bfloat16<Threads>(tile, source);
}

/// Walks along K through some rows of a factor, and copies tile after tile to shared memory with all of a
/// block's threads. What lies outside the factor becomes zero, so nothing downstream knows of edges.
template <class Tile, int Threads>
class TileLoader {
 public:
  struct Start {
    int64_t batch, row, k;
  };

  __device__ __forceinline__ TileLoader(const Factor& factor, int64_t factor_rows, int element_bytes,
                                        Start start)
      : element_bytes_(element_bytes),
        rows_(min(factor_rows - start.row, int64_t{Tile::rows})),
        chunked_(factor.chunked && element_bytes == sizeof(typename Tile::Element)) {
    using Chunks = Sweep<Tile, Threads, Tile::chunk_length>;
    using Elements = Sweep<Tile, Threads, 1>;

    const int64_t line =
        (Tile::k_major ? start.row : start.k) + (chunked_ ? Chunks::first_line() : Elements::first_line());
    const int64_t index =
        (Tile::k_major ? start.k : start.row) + (chunked_ ? Chunks::index() : Elements::index());
    const int64_t offset = start.batch * factor.batch_stride + line * factor.line_stride + index;

    piece_ = static_cast<const char*>(factor.data) + offset * element_bytes;
    pass_bytes_ =
        (chunked_ ? Chunks::lines_per_pass : Elements::lines_per_pass) * factor.line_stride * element_bytes;
    tile_bytes_ = Tile::depth * (Tile::k_major ? 1 : factor.line_stride) * element_bytes;
  }

  __device__ __forceinline__ const void* position() const { return piece_; }

  /// Starts copying the next tile, from which on `depth` values of K exist.
  __device__ __forceinline__ void load_next(Tile& tile, int depth) {
    const TileSource source = {.piece = piece_,
                               .pass_bytes = pass_bytes_,
                               .lines = Tile::k_major ? rows_ : depth,
                               .length = Tile::k_major ? depth : rows_};
    if (chunked_) {
      copy_tile_async<Threads, Tile::chunk_length>(tile, source);
    } else {
      copy_tile_by_element<Threads>(tile, source, element_bytes_);
    }
    piece_ += tile_bytes_;
  }

 private:
  const int element_bytes_;
  const int rows_;
  const bool chunked_;
  const char* piece_;
  int64_t pass_bytes_, tile_bytes_;
};

}  // namespace tandem::detail::cuda::gemm
