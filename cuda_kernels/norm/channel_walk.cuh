#pragma once

#include <bit>

#include "../channel_packs.cuh"
#include "../cooperate.cuh"

namespace tandem::detail::cuda {

/// How threads share a matrix [rows, channels]. A thread keeps one pack of n channels, so that what belongs
/// to them stays in its registers, and walks down the rows. A block is `width` packs wide, which is at most a
/// cache line; blockIdx.x picks the channels, and the blocks along y interleave their rows.
template <int n>
struct ChannelWalk {
  /// Rows that a thread has in flight at once.
  static constexpr int batch = 4;
  static constexpr uint64_t widest = n > 1 ? 8 : warp_size;

  int64_t rows, channels;
  int width;

  ChannelWalk(int64_t rows, int64_t channels)
      : rows(rows), channels(channels), width(std::min(std::bit_ceil<uint64_t>(channels / n), widest)) {}

  /// With about `blocks` blocks, unless that would leave threads less than a batch each.
  LaunchShape shape(int64_t blocks) const {
    const int64_t across = ceil_div(channels, width * n);
    const int64_t down = std::clamp<int64_t>(blocks / across, 1, ceil_div(rows, batch * height()));
    return {.grid = dim3(across, down), .block = usual_block};
  }

  __host__ __device__ int height() const { return usual_block / width; }
  __device__ int row_in_block() const { return threadIdx.x / width; }
  __device__ int64_t channel() const { return (int64_t{blockIdx.x} * width + threadIdx.x % width) * n; }
  __device__ bool has_channels() const { return channel() < channels; }

  /// Calls `use(offset, read(offset))` for each of this thread's packs, with a batch of reads before their
  /// uses.
  template <class Read, class Use>
  __device__ void for_own_rows(Read read, Use use) const {
    const int64_t step = int64_t{gridDim.y} * height() * channels;
    const int64_t end = rows * channels;

    for (int64_t at = (blockIdx.y * height() + row_in_block()) * channels + channel(); at < end;
         at += batch * step) {
      decltype(read(at)) values[batch] = {};
#pragma unroll
      for (int i = 0; i < batch; ++i) {
        if (at + i * step < end) values[i] = read(at + i * step);
      }
#pragma unroll
      for (int i = 0; i < batch; ++i) {
        if (at + i * step < end) use(at + i * step, values[i]);
      }
    }
  }
};

/// Two sums for each channel of a pack.
template <int n>
struct TwoSums {
  Pack<float, n> first, second;

  __device__ TwoSums& operator+=(const TwoSums& other) {
    first += other.first;
    second += other.second;
    return *this;
  }
};

/// Adds up the sums of all threads that walk the same channels, in a fixed order and within one launch.
template <int n>
struct ChannelSums {
  TwoSums<n>* of_block;  ///< Scratch memory: [gridDim.x, gridDim.y, width]
  unsigned* tickets;

  /// Every thread of the grid makes the call. For each pack of channels, one calls `finish(totals)`.
  template <class Finish>
  __device__ void operator()(const ChannelWalk<n>& walk, TwoSums<n> sums, Finish finish) const {
    sums = sum_over_block(walk.width, sums);

    if (gridDim.y > 1) {
      TwoSums<n>* partials = of_block + blockIdx.x * gridDim.y * walk.width + threadIdx.x % walk.width;
      if (walk.row_in_block() == 0) partials[blockIdx.y * walk.width] = sums;
      if (!is_last_block(tickets + blockIdx.x, gridDim.y)) return;

      sums = {};
#pragma unroll 4
      for (int block = walk.row_in_block(); block < gridDim.y; block += walk.height()) {
        sums += partials[block * walk.width];
      }
      sums = sum_over_block(walk.width, sums);
    }
    if (walk.row_in_block() == 0 && walk.has_channels()) finish(sums);
  }

 private:
  /// The block's first row of threads gets the result.
  __device__ static TwoSums<n> sum_over_block(int width, TwoSums<n> sums) {
    constexpr int warps = usual_block / warp_size;
    __shared__ TwoSums<n> of_warp[warps][ChannelWalk<n>::widest];
    const int lane = threadIdx.x % warp_size;

    for (int distance = warp_size / 2; distance >= width; distance /= 2) {
      sums += shuffle_xor(sums, distance);
    }
    if (lane < width) of_warp[threadIdx.x / warp_size][lane] = sums;
    __syncthreads();

    if (threadIdx.x < width) {
      for (int warp = 1; warp < warps; ++warp) {
        sums += of_warp[warp][lane];
      }
    }
    return sums;
  }
};

}  // namespace tandem::detail::cuda
