#pragma once

#include <span>

#include "families.h"
#include "launch.cuh"

// One launch over many gradients, dense and row-sparse alike. The list of jobs travels in the kernel's
// arguments, so nothing is uploaded first, and a graph keeps its own copy.
namespace tandem::detail::cuda {

/// Where one pack of a gradient lies.
struct GradientPack {
  int64_t in_gradient;
  int64_t in_parameter;
  int64_t available;  ///< Elements from here to the end of the row.
};

/// A dense gradient counts as one long row.
struct GradientRows {
  static constexpr int n = 4;

  float* values;
  const int64_t* ids;
  int64_t width, packs;

  static GradientRows of(const Gradient& gradient) {
    const bool is_sparse = gradient.ids.defined();
    const int64_t rows = is_sparse ? gradient.ids.numel() : 1;
    const int64_t width = is_sparse ? gradient.values.size(1) : gradient.values.numel();

    return {gradient.values.data<float>(), optional_data<int64_t>(gradient.ids), width,
            rows * ceil_div(width, n)};
  }

  /// Calls `visit(GradientPack)` for this thread's share of the packs in [begin, end) that are in use.
  template <class Visit>
  __device__ void for_each_pack(int64_t begin, int64_t end, Visit visit) const {
    for (int64_t pack = begin + threadIdx.x; pack < min(end, packs); pack += usual_block) {
      GradientPack at = {pack * n, pack * n, width - pack * n};

      if (ids) {
        const int64_t slot = pack / ceil_div(width, n);
        const int64_t column = (pack - slot * ceil_div(width, n)) * n;
        const int64_t id = ids[slot];
        if (id == RowSparse::unused) return;

        at = {slot * width + column, id * width + column, width - column};
      }
      visit(at);
    }
  }
};

/// A Job has a member `GradientRows gradient`. Each block works on a piece of one job.
template <class Job, int capacity>
struct JobList {
  int count;
  int64_t packs_per_block;
  unsigned first_block[capacity + 1];
  Job jobs[capacity];

  unsigned blocks() const { return first_block[count]; }
  __device__ unsigned blocks_of(int job) const { return first_block[job + 1] - first_block[job]; }

  __device__ int job_of_block() const {
    int low = 0;
    for (int high = count; high - low > 1;) {
      const int middle = (low + high) / 2;
      (first_block[middle] <= blockIdx.x ? low : high) = middle;
    }
    return low;
  }

  template <class Visit>
  __device__ void for_each_pack(int job, Visit visit) const {
    const int64_t begin = (blockIdx.x - first_block[job]) * packs_per_block;
    jobs[job].gradient.for_each_pack(begin, begin + packs_per_block, visit);
  }
};

/// Spreads the jobs over about `wanted_blocks` blocks at most. Every job gets a block, even an empty one.
template <class Job, int capacity, class Item>
JobList<Job, capacity> list_jobs(std::span<const Item> items, int64_t wanted_blocks) {
  JobList<Job, capacity> list = {.count = static_cast<int>(items.size())};

  int64_t packs = 1;
  for (int i = 0; i < list.count; ++i) {
    list.jobs[i] = Job::of(items[i]);
    packs += list.jobs[i].gradient.packs;
  }
  list.packs_per_block = ceil_div(packs, wanted_blocks * usual_block) * usual_block;

  for (int i = 0; i < list.count; ++i) {
    const int64_t blocks = ceil_div(list.jobs[i].gradient.packs, list.packs_per_block);
    list.first_block[i + 1] = list.first_block[i] + std::max<int64_t>(1, blocks);
  }
  return list;
}

/// Calls `run(list)` once, unless there are more items than the 32 KB of a kernel's arguments hold. Long
/// arguments slow a launch down, so small models get a short list.
template <class Job, class Item, class Run>
void with_job_lists(std::span<const Item> items, int64_t wanted_blocks, Run run) {
  constexpr int few = 16;
  constexpr int many = std::min<int>(376, 31'900 / (sizeof(Job) + sizeof(unsigned)));
  static_assert(sizeof(JobList<Job, many>) < 32'000 && many <= Context::ticket_count);

  for (size_t done = 0; done < items.size(); done += many) {
    const auto some = items.subspan(done, std::min<size_t>(many, items.size() - done));

    some.size() <= few ? run(list_jobs<Job, few>(some, wanted_blocks))
                       : run(list_jobs<Job, many>(some, wanted_blocks));
  }
}

}  // namespace tandem::detail::cuda
