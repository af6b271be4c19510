#pragma once

#include <tandem/core/detail/pack.cuh>

#include "../indices.cuh"
#include "running_count.cuh"

// The first half of an embedding's backward: a stable sort that brings the slots of each id together.
namespace tandem::detail::cuda {

/// Sorted positions are handled in chunks, each by one thread or one group.
inline constexpr int chunk_size = 8;
using Chunk = Pack<uint32_t, chunk_size>;

/// The chunks that one block can sort.
inline constexpr int block_sort_chunks = 1024;

/// The ids, as keys to sort. Padding, bad ids and the slots that fill up the last chunk all get the key
/// `dropped`, which is the table's row count, and so sorts last.
struct UnsortedIds {
  Indices ids;
  int count;
  int64_t padding_id;
  uint32_t dropped;

  __device__ uint32_t key(int slot) const {
    const int64_t id = slot < count ? ids[slot] : padding_id;
    return id != padding_id && in_range(id, dropped) ? id : dropped;
  }
};

struct SortedIds {
  uint32_t* keys;
  uint32_t* slots;  ///< Where each key came from.
  int chunks;
  uint32_t dropped;
  RunningCount<block_sort_chunks> distinct;  ///< Of the ids that start in each chunk.
};

/// How many ids start in a chunk, given the key before it, which for the first chunk is `dropped`.
__device__ inline int count_starts(const Chunk& keys, uint32_t previous, uint32_t dropped) {
  int starts = 0;
  for (int i = 0; i < chunk_size; ++i) {
    starts += keys[i] != previous && keys[i] != dropped;
    previous = keys[i];
  }
  return starts;
}

/// One launch, for at most `block_sort_chunks` chunks.
void sort_in_block(const Context& context, const UnsortedIds& unsorted, const SortedIds& sorted);

/// For any number.
void sort_on_device(const Context& context, const UnsortedIds& unsorted, const SortedIds& sorted);

}  // namespace tandem::detail::cuda
