// Numbers the distinct ids among sorted ones, in one launch: each block counts in its own chunks, and the
// last of a table's blocks to finish adds up the blocks.

#include "../cooperate.cuh"
#include "../launch_list.cuh"
#include "sorted_ids.cuh"

namespace tandem::detail::cuda {
namespace {

struct CountJob {
  SortedIds sorted;
  DistinctIds distinct;

  static CountJob of(const CountJob& job) { return job; }
  __host__ __device__ int64_t blocks() const { return ceil_div(sorted.chunks, usual_block); }
};

/// A bit for each position of a chunk at which an id starts.
__device__ uint32_t starts_in_chunk(const SortedIds& sorted, int chunk) {
  const Chunk keys = load<chunk_size>(sorted.keys + chunk * chunk_size);
  uint32_t previous = sorted.key_at(chunk * chunk_size - 1);
  uint32_t starts = 0;

  for (int i = 0; i < chunk_size; ++i) {
    starts |= (keys[i] != previous && keys[i] != sorted.dropped) << i;
    previous = keys[i];
  }
  return starts;
}

template <class List>
__global__ void count_distinct_kernel(const __grid_constant__ List list, unsigned* ticket_counters) {
  const int job = list.job_of_block();
  const auto& [sorted, distinct] = list.jobs[job];
  const int block = blockIdx.x - list.first_block[job];
  const int blocks = list.jobs[job].blocks();
  const int chunk = block * usual_block + threadIdx.x;
  await_previous_kernel();

  const uint32_t starts = chunk < sorted.chunks ? starts_in_chunk(sorted, chunk) : 0;
  const Prefix chunks = block_prefix_sum(__popc(starts));

  if (chunk < sorted.chunks) distinct.of_chunk[chunk] = chunks.before << chunk_size | starts;
  if (threadIdx.x == 0) distinct.before_block[block] = chunks.total;
  if (!is_last_block(ticket_counters + job, blocks)) return;

  for (int first = 0, so_far = 0; first < blocks; first += usual_block) {
    const int i = first + threadIdx.x;
    const Prefix counts = block_prefix_sum(i < blocks ? distinct.before_block[i] : 0);

    if (i < blocks) distinct.before_block[i] = so_far + counts.before;
    so_far += counts.total;
  }
}

}  // namespace

CountedIds count_distinct(const Context& context, std::span<const SortedIds> tables) {
  int64_t words = 0;
  for (const SortedIds& sorted : tables) {
    words += sorted.chunks + ceil_div(sorted.chunks, usual_block);
  }

  CountedIds counted = {empty({words}, {.dtype = DType::int32, .device = context.device()}), {}};
  auto* next = static_cast<uint32_t*>(counted.memory.raw_data());
  PooledVector<CountJob> jobs;

  for (const SortedIds& sorted : tables) {
    jobs.push_back({sorted, {next, next + sorted.chunks}});
    counted.of_table.push_back(jobs.back().distinct);
    next += sorted.chunks + jobs.back().blocks();
  }

  with_launch_lists<CountJob, CountJob>(jobs, [&]<class List>(const List& list) {
    static_assert(sizeof(list.jobs) / sizeof(CountJob) <= Context::ticket_count);
    launch(context, count_distinct_kernel<List>, list.shape(), list, context.tickets());
  });
  return counted;
}

}  // namespace tandem::detail::cuda
