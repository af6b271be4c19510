#pragma once

#include <span>

#include <tandem/core/detail/pack.cuh>

#include "families.h"
#include "launch_list.cuh"

// One launch over many gradients, dense and row-sparse alike.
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
  bool is_sparse;

  static GradientRows of(const Gradient& gradient) {
    const bool is_sparse = gradient.ids.defined();
    const int64_t rows = is_sparse ? gradient.ids.numel() : 1;
    const int64_t width = is_sparse ? gradient.values.size(1) : gradient.values.numel();

    return {gradient.values.data<float>(), data_or_null<int64_t>(gradient.ids), width,
            rows * ceil_div(width, n), is_sparse};
  }

  /// Calls `visit(GradientPack)` for the packs in use among `usual_block` from `begin`, and again every
  /// `stride` until `end`. Each thread takes one of them.
  template <class Visit>
  __device__ void for_each_pack(int64_t begin, int64_t end, int64_t stride, Visit visit) const {
    for (int64_t pack = begin + threadIdx.x; pack < min(end, packs); pack += stride) {
      GradientPack at = {pack * n, pack * n, width - pack * n};

      if (is_sparse) {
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

/// A Job has a member `GradientRows gradient`. A block takes a run of a dense one's packs. The blocks of a
/// row-sparse one take turns, so which of them gets a row does not depend on the unused slots at its end.
template <class Job, int capacity>
struct JobList : LaunchList<Job, capacity> {
  int64_t packs_per_block;

  unsigned blocks() const { return this->first_block[this->count]; }
  __device__ unsigned blocks_of(int job) const { return this->first_block[job + 1] - this->first_block[job]; }

  template <class Visit>
  __device__ void for_each_pack(int job, Visit visit) const {
    const GradientRows& gradient = this->jobs[job].gradient;
    const int64_t block = blockIdx.x - this->first_block[job];

    const int64_t begin = block * (gradient.is_sparse ? usual_block : packs_per_block);
    const int64_t end = gradient.is_sparse ? gradient.packs : begin + packs_per_block;
    gradient.for_each_pack(begin, end, gradient.is_sparse ? blocks_of(job) * usual_block : usual_block,
                           visit);
  }
};

/// Spreads the dense jobs over about `wanted_blocks` blocks at most, and the row-sparse ones over as many.
/// Every job gets a block, even an empty one. If `Job::sums`, no capacity has a say in the grid.
template <class Job, int capacity, class Item>
JobList<Job, capacity> list_jobs(std::span<const Item> items, int64_t wanted_blocks) {
  JobList<Job, capacity> list = {};
  int64_t dense_packs = 1;
  int64_t sparse_jobs = 0;

  for (size_t i = 0; i < items.size(); ++i) {
    const GradientRows& gradient = (list.jobs[i] = Job::of(items[i])).gradient;
    gradient.is_sparse ? sparse_jobs += 1 : dense_packs += gradient.packs;
  }
  list.packs_per_block = ceil_div(dense_packs, wanted_blocks * usual_block) * usual_block;

  for (const Job& job : std::span(list.jobs, items.size())) {
    int64_t blocks = ceil_div(job.gradient.packs, list.packs_per_block);

    if (job.gradient.is_sparse) {
      const int64_t share = ceil_div(wanted_blocks, sparse_jobs);
      blocks = Job::sums ? share : std::min(share, ceil_div(job.gradient.packs, usual_block));
    }
    list.add(job, std::max<int64_t>(1, blocks));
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
