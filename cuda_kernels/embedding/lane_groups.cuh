#pragma once

#include <bit>

#include <tandem/core/detail/pack.cuh>

#include "../cooperate.cuh"
#include "../families.h"
#include "../launch.cuh"

// Embedding kernels work on rows in lane groups: the blockDim.x threads of one threadIdx.y, each of
// which holds one pack of the row. Rows too wide for a warp are cut into strips, one for each blockIdx.y.
namespace tandem::detail::cuda {

template <int pack>
struct LaneGroups {
  static constexpr int n = pack;

  int64_t packs_in_row;

  int lanes() const { return std::bit_ceil<uint64_t>(std::min<int64_t>(packs_in_row, warp_size)); }
  int per_block() const { return usual_block / lanes(); }

  /// Ids need looking at even if their rows are empty, so there is always a strip.
  LaunchShape in_blocks(int64_t blocks) const {
    const int64_t strips = std::max<int64_t>(1, ceil_div(packs_in_row, lanes()));
    return {.grid = dim3(blocks, strips), .block = dim3(lanes(), per_block())};
  }

  LaunchShape one_group_each(int64_t items) const { return in_blocks(ceil_div(items, per_block())); }
};

/// Whether every row of a float32 tensor starts at a multiple of 16 bytes.
inline bool has_aligned_rows(const Tensor& rows) {
  return rows.size(-1) % 4 == 0 && is_aligned<4>(rows.data<float>());
}

/// Calls `function(LaneGroups<4>)` for aligned rows, and otherwise `function(LaneGroups<1>)`.
template <class Function>
void with_lane_groups(int64_t width, bool aligned, Function function) {
  constexpr int64_t widest = grid_limit * warp_size;
  if (width > widest) fail("embedding: rows of ", width, " elements are beyond a GPU's limit of ", widest);

  aligned ? function(LaneGroups<4>{width / 4}) : function(LaneGroups<1>{width});
}

__device__ inline int64_t group_number() {
  return int64_t{blockIdx.x} * blockDim.y + threadIdx.y;
}

__device__ inline int thread_in_block() {
  return threadIdx.y * blockDim.x + threadIdx.x;
}

/// Where this thread's pack starts in its row, which may be past the end.
template <int n>
__device__ int64_t my_column() {
  return (int64_t{blockIdx.y} * blockDim.x + threadIdx.x) * n;
}

/// Adds up each run of `groups` groups, a power of two, into the first of them. Once per kernel and type.
template <class T>
__device__ T sum_over_groups(T value, int groups) {
  __shared__ T of_thread[usual_block];
  const int group = threadIdx.y & (groups - 1);

  for (int half = groups / 2; half > 0; half /= 2) {
    if (group >= half && group < 2 * half) of_thread[thread_in_block()] = value;
    __syncthreads();
    if (group < half) value += of_thread[thread_in_block() + half * blockDim.x];
  }
  return value;
}

/// A RowSparse, as kernels take it.
struct SparseRows {
  int64_t* ids;
  float* values;
  int64_t capacity, width;

  static SparseRows of(const RowSparse& rows) {
    return {rows.ids.data<int64_t>(), rows.values.data<float>(), rows.ids.numel(), rows.values.size(1)};
  }
};

inline RowSparse allocate_rows(const Context& context, int64_t capacity, int64_t width) {
  return {empty({capacity}, {.dtype = DType::int64, .device = context.device()}),
          empty({capacity, width}, {.device = context.device()})};
}

/// Positions among ids are counted in 32 bits, with room to round them up.
inline void check_id_count(int64_t count) {
  constexpr int64_t most = int64_t{1} << 30;
  if (count >= most) fail("embedding: a gradient of ", count, " ids is beyond a GPU's limit of ", most - 1);
}

}  // namespace tandem::detail::cuda
