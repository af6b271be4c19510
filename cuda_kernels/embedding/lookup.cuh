#pragma once

#include <bit>

#include <tandem/core/detail/pack.cuh>

#include "../cooperate.cuh"
#include "../families.h"
#include "../indices.cuh"
#include "../launch_list.cuh"

namespace tandem::detail::cuda {

/// Rows of a table, found by id.
///
/// A row is read by a group of up to 32 lanes, each of which holds one pack of it. Wider rows are cut into
/// strips. The tables of one launch differ in width, so the size of a group is part of the lookup.
struct Lookup {
  const float* table;
  int64_t rows, width;
  Indices ids;
  int64_t padding_id;
  unsigned strips;
  uint8_t lane_bits;
  bool is_aligned;  ///< Then a pack is 4 floats, and otherwise 1.

  static constexpr int64_t nowhere = -1;

  /// `beside` is the other tensor of such rows that the kernel reads or writes.
  static Lookup of(const Tensor& table, const Tensor& ids, int64_t padding_id, const Tensor& beside) {
    const int64_t width = table.size(1);
    const bool is_aligned = width % 4 == 0 && cuda::is_aligned<4>(table.data<float>()) &&
                            cuda::is_aligned<4>(beside.data<float>());

    // Ids need looking at even if their rows are empty, so there is always a pack.
    const uint64_t packs = std::max<int64_t>(1, is_aligned ? width / 4 : width);
    const uint64_t lanes = std::bit_ceil(std::min<uint64_t>(packs, warp_size));

    return {.table = table.data<float>(),
            .rows = table.size(0),
            .width = width,
            .ids = Indices(ids),
            .padding_id = padding_id,
            .strips = static_cast<unsigned>(ceil_div(packs, lanes)),
            .lane_bits = static_cast<uint8_t>(std::countr_zero(lanes)),
            .is_aligned = is_aligned};
  }

  __host__ __device__ int lanes() const { return 1 << lane_bits; }
  __host__ __device__ int groups_in_block() const { return usual_block >> lane_bits; }
  int64_t blocks_for(int64_t groups) const { return ceil_div(groups, groups_in_block()); }

  __device__ int lane() const { return threadIdx.x & (lanes() - 1); }

  /// The number of this thread's group, counting from the first of block 0.
  __device__ int64_t group_in(int64_t block) const {
    return (block * usual_block + threadIdx.x) >> lane_bits;
  }

  /// Where this thread's pack starts in its row, which may be past the end.
  template <int n>
  __device__ int64_t column_in(int64_t strip) const {
    return (strip * lanes() + lane()) * n;
  }

  /// values[i] = read(i). The group's lanes read one each, and pass them round. The whole warp must call it.
  template <class T, int batch, class Read>
  __device__ void read_together(T (&values)[batch], Read read) const {
    T mine = {};

#pragma unroll
    for (int i = 0; i < batch; ++i) {
      const int reader = i & (lanes() - 1);
      if (reader == 0 && i + lane() < batch) mine = read(i + lane());
      values[i] = __shfl_sync(all_lanes, mine, reader, lanes());
    }
  }

  /// Where the row of one slot starts in the table.
  __device__ int64_t offset_of(int64_t slot, const FaultRecord& faults) const {
    const int64_t id = ids[slot];
    if (id == padding_id && padding_id != no_id) return nowhere;
    if (in_range(id, rows)) return id * width;

    report(faults, {Fault::bad_id, id, rows});
    return nowhere;
  }

  /// This thread's pack of the rows of `batch` slots from `first`, all fetched at once: they are far apart,
  /// and each takes long. Padding, bad ids and slots from `end` on give zeros. Returns how many did not.
  /// The whole warp must call it.
  template <int n, int batch>
  __device__ int fetch(Pack<float, n> (&packs)[batch], int64_t first, int64_t end, int64_t column,
                       const FaultRecord& faults) const {
    int64_t offsets[batch];
    read_together(offsets, [&](int i) { return first + i < end ? offset_of(first + i, faults) : nowhere; });

    int found = 0;
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      packs[i] = {};
      if (offsets[i] != nowhere && column < width) packs[i] = load<n>(table + offsets[i] + column);
      found += offsets[i] != nowhere;
    }
    return found;
  }
};

}  // namespace tandem::detail::cuda
