#pragma once

#include "epilogue.cuh"

namespace tandem::detail::cuda::gemm {

/// `Lines` lines of `Length` elements in shared memory.
///
/// The banks are eight 16-byte chunks wide, so the same chunk of eight lines would take eight turns to read.
/// Each line's chunks are therefore permuted, by XOR with a key that differs between the lines that a warp
/// reads together: those `Spacing` apart.
template <class T, int Lines, int Length, int Spacing>
struct SharedTile {
  using Element = T;
  static constexpr int lines = Lines;
  static constexpr int length = Length;
  static constexpr int chunk_length = 16 / sizeof(T);
  static constexpr int chunks_per_line = Length / chunk_length;
  using Chunk = Pack<T, chunk_length>;

  static_assert(chunks_per_line >= 4, "the keys need lines of 64 bytes or more");

  Chunk chunks[Lines][chunks_per_line];

  __device__ __forceinline__ Chunk& chunk(unsigned line, unsigned index) {
    return chunks[line][index ^ key(line)];
  }

  /// The same chunk `offset` lines on, where the key is the same: a constant in the instruction.
  __device__ __forceinline__ Chunk& chunk_below(unsigned line, unsigned index, int offset) {
    return (&chunk(line, index))[offset * chunks_per_line];
  }

  __device__ __forceinline__ T& element(unsigned line, unsigned index) {
    return chunk(line, index / chunk_length)[index % chunk_length];
  }

 private:
  static __device__ __forceinline__ unsigned key(unsigned line) {
    // Two lines of 64 bytes already lie in different halves of the banks.
    if (chunks_per_line == 4) return line / std::max(Spacing, 2) % 4;

    // With the bits reversed, two neighbours also keep runs of four chunks apart, and four neighbours runs of
    // two.
    const unsigned number = line / Spacing;
    return (number & 1) << 2 | (number & 2) | (number >> 2 & 1);
  }
};

/// `Rows` rows of a factor by `Depth` values of K, laid out as in global memory.
template <class T, int Rows, int Depth, bool KMajor, int Spacing>
struct FactorTile : SharedTile<T, KMajor ? Rows : Depth, KMajor ? Depth : Rows, Spacing> {
  static constexpr int rows = Rows;
  static constexpr int depth = Depth;
  static constexpr bool k_major = KMajor;
};

}  // namespace tandem::detail::cuda::gemm
