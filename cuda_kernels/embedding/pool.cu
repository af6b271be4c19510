// The forward pass of embedding_bag: the sum or mean of each bag's rows.

#include "bag_bounds.cuh"
#include "lookup.cuh"

namespace tandem::detail::cuda {
namespace {

constexpr int pool_batch = 8;

/// What bags by offsets are planned for. Their mean length would let the room after them decide a sum's
/// order.
constexpr int64_t assumed_length = 32;

struct PoolJob {
  Lookup lookup;
  float* out;
  float* scales;
  const float* weights;
  BagBounds bounds;
  int64_t length;
  int group_bits;  ///< Several groups share a long bag, so that few have to wait for memory twice.

  static PoolJob of(const PooledLookup& pooled) {
    const auto& [out, table, ids, padding_id, scales, weights, offsets, end] = pooled;
    const Lookup lookup = Lookup::of(table, ids, padding_id, out);
    const int64_t length = offsets.defined() ? assumed_length : ids.size(1);
    const uint64_t batches = std::clamp<int64_t>(ceil_div(length, pool_batch), 1, lookup.groups_in_block());

    return {.lookup = lookup,
            .out = out.data<float>(),
            .scales = data_or_null<float>(scales),
            .weights = data_or_null<float>(weights),
            .bounds = BagBounds::of(ids, offsets, end),
            .length = length,
            .group_bits = std::countr_zero(std::bit_floor(batches))};
  }

  int64_t blocks() const { return lookup.blocks_for(bounds.bags << group_bits) * lookup.strips; }

  /// Padding has a row of zeros, which a weight that is not finite would spoil.
  __device__ float weight_of(int64_t slot) const {
    return lookup.padding_id != no_id && lookup.ids[slot] == lookup.padding_id ? 0 : weights[slot];
  }

  __device__ int64_t begin_of(int64_t bag) const {
    return bounds.offsets ? bounds.clamped(bag) : bag * length;
  }
};

/// Adds up the groups of each bag into the first of them. Once per kernel and type.
template <class T>
__device__ T sum_over_bag(T value, const PoolJob& job) {
  __shared__ T of_thread[usual_block];
  const int threads = job.lookup.lanes() << job.group_bits;
  const int thread = threadIdx.x & (threads - 1);

  for (int half = threads / 2; half >= job.lookup.lanes(); half /= 2) {
    if (thread >= half && thread < 2 * half) of_thread[threadIdx.x] = value;
    __syncthreads();
    if (thread < half) value += of_thread[threadIdx.x + half];
  }
  return value;
}

template <int n>
__device__ void pool_bag(const PoolJob& job, unsigned block, const FaultRecord& faults) {
  const Lookup& lookup = job.lookup;
  const int64_t column = lookup.column_in<n>(block % lookup.strips);
  const int64_t group = lookup.group_in(block / lookup.strips);
  const int64_t bag = group >> job.group_bits;
  const int group_in_bag = group - (bag << job.group_bits);
  const bool is_real = bag < job.bounds.bags;
  const int64_t begin = is_real ? job.begin_of(bag) : 0;
  const int64_t end = is_real ? job.begin_of(bag + 1) : 0;

  Pack<float, n> sum = {};
  int summed = 0;

  // A warp stays together until its longest bag is done, since its lanes pass ids round.
  for (int64_t first = begin + group_in_bag * pool_batch; __any_sync(all_lanes, first < end);
       first += pool_batch << job.group_bits) {
    Pack<float, n> packs[pool_batch];
    summed += lookup.fetch(packs, first, end, column, faults);

    float weights[pool_batch] = {};
    if (job.weights) {
      lookup.read_together(weights, [&](int i) { return first + i < end ? job.weight_of(first + i) : 0; });
    }
    for (int i = 0; i < pool_batch; ++i) {
      sum += packs[i] * (job.weights ? weights[i] : 1);
    }
  }

  sum = sum_over_bag(sum, job);
  summed = sum_over_bag(summed, job);
  if (!is_real || group_in_bag != 0) return;

  if (job.scales) {
    const float scale = summed > 0 ? 1.f / summed : 0;
    sum = sum * scale;
    if (column == 0) job.scales[bag] = scale;
  }
  if (column < lookup.width) store(job.out + bag * lookup.width + column, sum);
}

template <class List>
__global__ void pool_kernel(const __grid_constant__ List list, FaultRecord faults) {
  const auto [job, block] = list.my_piece();
  await_previous_kernel();

  job.lookup.is_aligned ? pool_bag<4>(job, block, faults) : pool_bag<1>(job, block, faults);
}

}  // namespace

void Indexing::pool_rows(std::span<const PooledLookup> lookups) {
  with_launch_lists<PoolJob>(lookups, [&]<class List>(const List& list) {
    launch(context_, pool_kernel<List>, list.shape(), list, context_.faults());
  });
}

}  // namespace tandem::detail::cuda
