#pragma once

#include <span>

#include "launch.cuh"

// One launch for many jobs, such as the lookups in a model's tables. The list travels in the kernel's
// arguments, so nothing is uploaded first, and a graph keeps its own copy.
namespace tandem::detail::cuda {

/// Each block works on a piece of one job.
template <class Job, int capacity>
struct LaunchList {
  int count;
  unsigned first_block[capacity + 1];
  Job jobs[capacity];

  struct Piece {
    const Job& job;
    unsigned block;  ///< Among those of the job.
  };

  void add(const Job& job, int64_t blocks) {
    jobs[count] = job;
    first_block[count + 1] = first_block[count] + blocks;
    ++count;
  }

  LaunchShape shape() const { return {.grid = dim3(first_block[count]), .block = usual_block}; }

  __device__ int job_of_block() const {
    int low = 0;
    for (int high = count; high - low > 1;) {
      const int middle = (low + high) / 2;
      (first_block[middle] <= blockIdx.x ? low : high) = middle;
    }
    return low;
  }

  __device__ Piece my_piece() const {
    const int job = job_of_block();
    return {jobs[job], blockIdx.x - first_block[job]};
  }
};

/// Calls `run(list)` with `Job::of` each item, and `job.blocks()` blocks for each. That is once, unless there
/// are more jobs than the 32 KB of a kernel's arguments hold. Long arguments slow a launch down, so a few
/// jobs get a short list.
template <class Job, class Item, class Run>
void with_launch_lists(std::span<const Item> items, Run run) {
  constexpr int few = 8;
  constexpr int many = 31'900 / (sizeof(Job) + sizeof(unsigned));

  const auto run_as = [&](auto list, std::span<const Item> some) {
    for (const Item& item : some) {
      const Job job = Job::of(item);
      list.add(job, job.blocks());
    }
    run(list);
  };

  for (size_t done = 0; done < items.size(); done += many) {
    const auto some = items.subspan(done, std::min<size_t>(many, items.size() - done));
    some.size() <= few ? run_as(LaunchList<Job, few>{}, some) : run_as(LaunchList<Job, many>{}, some);
  }
}

}  // namespace tandem::detail::cuda
