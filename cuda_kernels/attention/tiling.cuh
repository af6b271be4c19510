#pragma once

#include <tandem/core/internal/fail.h>

#include "../gemm/shared_tile.cuh"
#include "../launch.cuh"
#include "task.cuh"
#include "warp_products.cuh"

// What the three attention kernels have in common. A block holds some rows of one head in shared memory, 16
// for each warp, while the rows of two other matrices pass by a tile at a time. Only the block that holds a
// row adds to it, so there are no atomics.
namespace tandem::detail::cuda::attention {

inline constexpr int widest_head = 128;

/// Left to itself, the compiler would spill registers to make room for a third.
inline constexpr int blocks_per_sm = 2;

__device__ __forceinline__ float power_of_two(float exponent) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(exponent));
  return power;
}

/// For heads of up to `Width` elements. The tiles of any kernel fit in the 64 KB that every GPU has.
template <class T, int Width>
struct Tiling {
  static constexpr int row_bytes = Width * sizeof(T);
  static constexpr int held_rows = std::min(64, 16384 / row_bytes);
  static constexpr int passing_rows = std::min(64, 8192 / row_bytes);
  static constexpr int threads = held_rows / rows_per_warp * warp_size;

  using Held = gemm::SharedTile<T, held_rows, Width, 1>;
  using Passing = gemm::SharedTile<T, passing_rows, Width, 1>;
  using Scores = Strip<passing_rows>;
  using Sums = Strip<Width>;

  template <int HeldTiles>
  struct Shared {
    Passing passing[2][2];  ///< One pair is in use while the next arrives.
    Held held[HeldTiles];
  };

  static __host__ __device__ int blocks_for(int rows) { return (rows + held_rows - 1) / held_rows; }

  /// A block for every `held_rows` rows of each head of `held`.
  template <int HeldTiles>
  static LaunchShape shape_for(const Tensor& held) {
    const int64_t blocks = held.size(0) * held.size(1) * blocks_for(held.size(2));
    return {.grid = dim3(blocks), .block = threads, .shared_bytes = sizeof(Shared<HeldTiles>)};
  }

  template <int HeldTiles>
  static __device__ __forceinline__ Shared<HeldTiles>& shared() {
    extern __shared__ uint4 memory[];
    return *reinterpret_cast<Shared<HeldTiles>*>(memory);
  }

  /// Starts to fill a tile with the rows from `first` on. What lies outside the matrix is zero.
  template <class Tile>
  static __device__ __forceinline__ void fetch(Tile& tile, const Rows<T>& rows, int first) {
    if (!rows.is_chunked) return fetch_elements(tile, rows, first);

    constexpr int lines_at_once = threads / Tile::chunks_per_line;
    const int chunk = threadIdx.x % Tile::chunks_per_line;
    const int column = chunk * Tile::chunk_length;

#pragma unroll
    for (int above = 0; above < Tile::lines; above += lines_at_once) {
      const int line = above + threadIdx.x / Tile::chunks_per_line;
      const bool inside = first + line < rows.count && column < rows.width;
      ptx::copy_async<16>(&tile.chunk(line, chunk), inside ? rows[first + line] + column : rows.first,
                          inside);
    }
  }

  /// Calls `function(tile of a, tile of b, their first row)` over the rows [begin, end). All that was fetched
  /// earlier has arrived by the first call.
  template <class Function>
  static __device__ __forceinline__ void pass_over(Passing (&tiles)[2][2], const Rows<T>& a, const Rows<T>& b,
                                                   int begin, int end, Function function) {
    for (int next = begin, turn = 0;; next += passing_rows, turn ^= 1) {
      if (next < end) {
        fetch(tiles[turn][0], a, next);
        fetch(tiles[turn][1], b, next);
      }
      ptx::commit_copies();
      if (next > begin) function(tiles[turn ^ 1][0], tiles[turn ^ 1][1], next - passing_rows);

      ptx::await_copies<0>();
      if (next >= end) return;
      __syncthreads();
    }
  }

  /// The scores of the held queries against a tile of keys: minus infinity for keys that they do not see.
  static __device__ __forceinline__ Scores scores_of(const Scoring& scoring, Held& queries, int first_query,
                                                     Passing& keys, int first_key) {
    Scores scores = WarpProducts<T>::dots(queries, keys);
    scores.for_each([&](float& score, int) { score = scoring.scaled(score); });

    if (scoring.mask.first) {
      scores.for_each_at(first_query, first_key, [&](float& score, int query, int key) {
        score = scoring.masked(score, query, key);
      });
    }
    if (first_key + passing_rows > scoring.keys_seen_by(first_query)) {
      scores.for_each_at(first_query, first_key, [&](float& score, int query, int key) {
        if (key >= scoring.keys_seen_by(query)) score = -INFINITY;
      });
    }
    return scores;
  }

  /// Applies the dropout to the weights, or their gradients, of the held queries.
  static __device__ __forceinline__ void drop(const Scoring& scoring, Scores& weights, int first_query,
                                              int first_key) {
    if (!scoring.drops()) return;
    weights.for_each_at(first_query, first_key, [&](float& weight, int query, int key) {
      weight *= scoring.dropout.factor(query, key);
    });
  }

  /// Stores `sums` as the held rows, which start at `first`.
  static __device__ __forceinline__ void write(const Rows<T>& rows, int first, Sums& sums) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int row = first + own_row(half);
      if (row >= rows.count) break;

#pragma unroll
      for (int pair = 0; pair < Sums::pairs; ++pair) {
        const int column = WarpProducts<T>::sum_column(pair);
        const Pack<float, 2> values = {sums.at(half, pair, 0), sums.at(half, pair, 1)};
        store_some(rows[row] + column, convert_all<T>(values), rows.width - column);
      }
    }
  }

 private:
  template <class Tile>
  static __device__ __forceinline__ void fetch_elements(Tile& tile, const Rows<T>& rows, int first) {
#pragma unroll 1
    for (unsigned i = threadIdx.x; i < Tile::lines * Width; i += threads) {
      const int line = i / Width;
      const int column = i % Width;
      tile.element(line, column) =
          first + line < rows.count && column < rows.width ? rows[first + line][column] : T{};
    }
  }
};

/// Calls `function(Task, width)` with the least of the compiled widths that holds a head, as a constant.
template <class Function>
void with_tiling(const Attention& attention, Function&& function) {
  constexpr int64_t most_rows = 1 << 30;  // Kernels count them in an int.
  const Shape& shape =
      (attention.query.numel() > attention.key.numel() ? attention.query : attention.key).shape();

  if (shape[3] > widest_head)
    fail("attention: a GPU takes heads of width up to ", widest_head, ", not ", shape[3]);
  if (shape[0] * shape[1] * shape[2] > most_rows)
    fail("attention: ", shape, " has over ", most_rows, " rows");

  const auto with_width = [&](const auto& task) {
    if (shape[3] <= 32) return function(task, std::integral_constant<int, 32>{});
    if (shape[3] <= 64) return function(task, std::integral_constant<int, 64>{});
    function(task, std::integral_constant<int, widest_head>{});
  };
  const bool is_plain = !attention.mask.defined() && !attention.dropout.keys.defined() &&
                        !attention.key_count.defined() && attention.heads_per_key() == 1;

  with_floating_type(attention.query.dtype(), [&]<class T>(T) {
    is_plain ? with_width(Task<T, true>(attention)) : with_width(Task<T, false>(attention));
  });
}

}  // namespace tandem::detail::cuda::attention
