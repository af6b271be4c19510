#pragma once

#include "../indices.cuh"
#include "lane_groups.cuh"

namespace tandem::detail::cuda {

/// Rows of a table, found by id.
struct Lookup {
  const float* table;
  int64_t rows, width;
  Indices ids;
  int64_t padding_id;
  FaultRecord faults;

  static constexpr int64_t nowhere = -1;

  /// Where the row of one slot starts in the table.
  __device__ int64_t offset_of(int64_t slot) const {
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
  __device__ int fetch(Pack<float, n> (&packs)[batch], int64_t first, int64_t end) const {
    const int64_t column = my_column<n>();
    int64_t my_offset = nowhere;
    int found = 0;

#pragma unroll
    for (int i = 0; i < batch; ++i) {
      // The group's threads read one id each, and pass them round.
      const int reader = i & (blockDim.x - 1);
      if (reader == 0) {
        const int mine = i + threadIdx.x;
        my_offset = mine < batch && first + mine < end ? offset_of(first + mine) : nowhere;
      }
      const int64_t offset = __shfl_sync(all_lanes, my_offset, reader, blockDim.x);

      packs[i] = {};
      if (offset != nowhere && column < width) packs[i] = load<n>(table + offset + column);
      found += offset != nowhere;
    }
    return found;
  }
};

inline Lookup look_up(const Context& context, const Tensor& table, const Tensor& ids, int64_t padding_id) {
  return {table.data<float>(), table.size(0), table.size(1), Indices(ids), padding_id, context.faults()};
}

}  // namespace tandem::detail::cuda
