#pragma once

#include <bit>

#include "../cooperate.cuh"
#include "../families.h"
#include "sorted_ids.cuh"

// The second half of an embedding's backward: add up the slots of each id, and hand each sum to whoever
// stores it or updates its row.
//
// In text a few ids fill much of a batch, so the work is split by sorted position and not by id. A block
// takes a tile of positions, and each of its lane groups one chunk. The parts of an id in several chunks meet
// in shared memory. Those in several tiles meet in a second launch of the same kernel. The order never
// varies.
namespace tandem::detail::cuda {

/// A lane's share of a row.
inline constexpr int row_pack = 4;
using RowPack = Pack<float, row_pack>;

enum class Round { within_tiles, across_tiles };

/// What one slot adds to its row.
struct SlotSource {
  const float* values;
  float weight;
};

struct TermValues {
  const float *values, *scales, *weights;
  const int32_t* bags;
  unsigned slots_per_bag;

  static TermValues of(const RowTerms& terms) {
    return {terms.values.data<float>(), data_or_null<float>(terms.scales), data_or_null<float>(terms.weights),
            data_or_null<int32_t>(terms.bags), static_cast<unsigned>(terms.slots_per_bag())};
  }

  __device__ SlotSource source(unsigned slot, int64_t width) const {
    const unsigned bag = bags ? bags[slot] : slot / slots_per_bag;
    return {values + bag * width, (scales ? scales[bag] : 1) * (weights ? weights[slot] : 1)};
  }
};

/// How one table is cut up. That follows from its width alone. Rows too wide for a warp are cut into strips.
struct Tiling {
  static constexpr int fewest_lanes = 4;
  static constexpr int largest_tile = usual_block / fewest_lanes * chunk_size;

  SortedIds sorted;
  int64_t width;
  RowPack* carried;  ///< For each tile and strip, its parts of the ids that cross its two borders.
  int lanes, tiles, strips;
  bool is_aligned;  ///< Whether all the terms' rows can be read in whole packs.

  static Tiling of(const TableTerms& table) {
    const int64_t packs = std::max<int64_t>(1, ceil_div(table.width, row_pack));
    const auto has_aligned_values = [](const RowTerms& terms) {
      return cuda::is_aligned<row_pack>(terms.values.data<float>());
    };

    Tiling tiling = {sorted_ids(table), table.width};
    tiling.lanes = std::bit_ceil<uint64_t>(std::clamp<int64_t>(packs, fewest_lanes, warp_size));
    tiling.tiles = ceil_div(tiling.sorted.size(), tiling.tile_size());
    tiling.strips = ceil_div(packs, tiling.lanes);
    tiling.is_aligned =
        table.width == packs * row_pack && std::ranges::all_of(table.terms, has_aligned_values);
    return tiling;
  }

  __host__ __device__ int groups() const { return usual_block / lanes; }
  __host__ __device__ int tile_size() const { return groups() * chunk_size; }
  __host__ __device__ int64_t pieces() const { return int64_t{tiles} * strips; }
  int64_t carried_packs() const { return 2 * pieces() * lanes; }
};

/// A finished sum: one pack of it, of which `width - column` elements may be in the row.
struct RowSumPack {
  int64_t id;
  int position;  ///< Of one of its slots.
  int64_t column;
  RowPack values;
};

/// A block's work on one strip of one tile.
class TileSum {
 public:
  __device__ TileSum(const Tiling& tiling, int64_t piece)
      : tiling_(tiling),
        tile_(tiling.strips == 1 ? piece : piece / tiling.strips),
        strip_(piece - int64_t{tile_} * tiling.strips),
        group_(threadIdx.x / tiling.lanes),
        lane_(threadIdx.x % tiling.lanes),
        column_((int64_t{strip_} * tiling.lanes + lane_) * row_pack) {}

  /// Finishes the ids that lie within the tile. `source_of(slot)` is a SlotSource. False if it is all
  /// padding.
  template <class SourceOf, class Finish>
  __device__ bool sum_within(SourceOf source_of, Finish finish) const {
    const SortedIds& sorted = tiling_.sorted;
    Shared& shared = shared_memory();
    const int size = tiling_.tile_size();

    __syncthreads();  // The block's last tile is done with the shared memory.
    for (int i = static_cast<int>(threadIdx.x) - 1; i <= size; i += usual_block) {
      const uint32_t key = shared.key(i) = sorted.key_at(start() + i);
      if (i >= 0 && i < size && key != sorted.dropped)
        shared.set_source(i, source_of(sorted.slots[start() + i]));
    }
    __syncthreads();
    if (shared.key(0) == sorted.dropped) return false;

    if (is_in_row()) sum_chunk(shared);
    __syncthreads();
    if (is_in_row()) join_chunks(shared, finish);
    return true;
  }

  /// Finishes the id that enters the tile from the one before, if it starts there.
  template <class Finish>
  __device__ void sum_across(Finish finish) const {
    const SortedIds& sorted = tiling_.sorted;
    Shared& shared = shared_memory();
    const int size = tiling_.tile_size();

    bool is_first_border = false;
    if (threadIdx.x == 0) {
      const uint32_t key = shared.key(0) = sorted.keys[start()];
      is_first_border = key != sorted.dropped && key == sorted.key_at(start() - 1) &&
                        key != sorted.key_at(start() - size - 1);
    }
    if (!__syncthreads_or(is_first_border)) return;

    const uint32_t key = shared.key(0);
    RowPack sum = {};
    for (int tile = tile_ + group_; tile < tiling_.tiles; tile += tiling_.groups()) {
      if (!is_in_row() || sorted.keys[tile * size] != key) break;
      sum += load<row_pack>(carried(tile, entering));
    }
    shared.parts[0][threadIdx.x] = sum;
    __syncthreads();
    if (group_ != 0 || !is_in_row()) return;

    sum = load<row_pack>(carried(tile_ - 1, leaving));
    for (int group = 0; group < tiling_.groups(); ++group) {
      sum += shared.parts[0][group * tiling_.lanes + lane_];
    }
    finish(RowSumPack{key - sorted.first_key, start(), column_, sum});
  }

 private:
  enum Border { entering, leaving };

  struct Shared {
    RowPack parts[chunk_size][usual_block];  ///< A chunk's part of an id, at the position where it begins.
    const float* values[Tiling::largest_tile];
    float weights[Tiling::largest_tile];
    uint32_t keys[Tiling::largest_tile + 2];

    /// From the one before the tile to the one after it.
    __device__ uint32_t& key(int position) { return keys[position + 1]; }

    __device__ void set_source(int position, SlotSource source) {
      values[position] = source.values;
      weights[position] = source.weight;
    }
  };

  __device__ static Shared& shared_memory() {
    __shared__ Shared shared;
    return shared;
  }

  __device__ int start() const { return tile_ * tiling_.tile_size(); }

  /// An id has a sum even if its row is empty.
  __device__ bool is_in_row() const { return column_ < tiling_.width || column_ == 0; }

  __device__ float* carried(int tile, Border border) const {
    return tiling_.carried[((int64_t{tile} * tiling_.strips + strip_) * 2 + border) * tiling_.lanes + lane_]
        .elements;
  }

  __device__ void sum_chunk(Shared& shared) const {
    const int first = group_ * chunk_size;
    const auto is_real = [&](int i) { return shared.key(first + i) != tiling_.sorted.dropped; };

    // Every load is under way before the first sum needs one.
    RowPack terms[chunk_size] = {};
    if (tiling_.is_aligned) {
#pragma unroll
      for (int i = 0; i < chunk_size; ++i) {
        if (is_real(i)) terms[i] = load<row_pack>(shared.values[first + i] + column_);
      }
    } else {
#pragma unroll
      for (int i = 0; i < chunk_size * row_pack; ++i) {
        const int64_t column = column_ + i % row_pack;
        if (is_real(i / row_pack) && column < tiling_.width)
          terms[i / row_pack][i % row_pack] = shared.values[first + i / row_pack][column];
      }
    }

    RowPack sum = {};
    int begin = 0;
#pragma unroll
    for (int i = 0; i < chunk_size; ++i) {
      if (!is_real(i)) break;

      for (int k = 0; k < row_pack; ++k) {
        sum[k] = fmaf(terms[i][k], shared.weights[first + i], sum[k]);
      }
      if (i + 1 < chunk_size && shared.key(first + i + 1) == shared.key(first + i)) continue;

      shared.parts[begin][threadIdx.x] = sum;
      sum = {};
      begin = i + 1;
    }
  }

  /// An id belongs to the group in whose chunk it starts, and one that enters the tile to the first.
  template <class Finish>
  __device__ void join_chunks(Shared& shared, Finish finish) const {
    const SortedIds& sorted = tiling_.sorted;

#pragma unroll 1
    for (int i = 0; i < chunk_size; ++i) {
      const int position = group_ * chunk_size + i;
      const uint32_t key = shared.key(position);
      const bool starts = key != shared.key(position - 1);
      if (key == sorted.dropped || (!starts && position > 0)) continue;

      RowPack sum = shared.parts[i][threadIdx.x];
      for (int later = group_ + 1; later < tiling_.groups() && shared.key(later * chunk_size) == key;
           ++later) {
        sum += shared.parts[0][later * tiling_.lanes + lane_];
      }

      if (!starts || shared.key(tiling_.tile_size()) == key) {
        store(carried(tile_, starts ? leaving : entering), sum);
      } else {
        finish(RowSumPack{key - sorted.first_key, start() + position, column_, sum});
      }
    }
  }

  const Tiling& tiling_;
  int tile_, strip_, group_, lane_;
  int64_t column_;
};

}  // namespace tandem::detail::cuda
