#pragma once

#include <tandem/core/detail/pack.cuh>
#include <tandem/core/internal/kernels/embedding.h>

#include "../launch.cuh"

// The first half of an embedding's backward: a stable sort that brings the slots of each id together.
namespace tandem::detail::cuda {

/// Sorted positions are handled in chunks, each by one thread or one lane group.
inline constexpr int chunk_size = 8;
using Chunk = Pack<uint32_t, chunk_size>;

/// One table's slots. Padding, bad ids and the slots that fill up the last chunk all have the key `dropped`,
/// which sorts last. So where a real id lies does not depend on them.
struct SortedIds {
  uint32_t* keys;
  uint32_t* slots;  ///< Where each key came from.
  int chunks;
  uint32_t first_key;  ///< That of id 0.
  uint32_t dropped;

  __host__ __device__ int size() const { return chunks * chunk_size; }

  /// `dropped` beyond either end.
  __device__ uint32_t key_at(int position) const {
    return position >= 0 && position < size() ? keys[position] : dropped;
  }
};

/// Sets each table's `sorted`, on the context's stream.
void sort_ids(const Context& context, std::span<TableTerms* const> tables);

/// What a sort made of `table`, ready for the next kernel on the context's stream.
SortedIds sorted_ids(const TableTerms& table);

/// Numbers the distinct ids of a SortedIds.
struct DistinctIds {
  /// The low byte has a bit for each position at which an id starts. Above it is the number of ids that start
  /// in the earlier chunks of its block, which is `usual_block` chunks.
  uint32_t* of_chunk;
  uint32_t* before_block;

  /// How many ids start at `position` or before it.
  __device__ int through(int position) const {
    const int chunk = position / chunk_size;
    const uint32_t word = of_chunk[chunk];
    return before_block[chunk / usual_block] + (word >> chunk_size) +
           __popc(word & ((2u << position % chunk_size) - 1));
  }
};

struct CountedIds {
  Tensor memory;
  PooledVector<DistinctIds> of_table;
};

CountedIds count_distinct(const Context& context, std::span<const SortedIds> tables);

/// Positions among ids are counted in 32 bits, with room to round them up.
inline constexpr int64_t most_ids = (int64_t{1} << 30) - 1;

inline void check_id_count(int64_t count) {
  if (count > most_ids)
    fail("embedding: a gradient of ", count, " ids is beyond a GPU's limit of ", most_ids);
}

}  // namespace tandem::detail::cuda
