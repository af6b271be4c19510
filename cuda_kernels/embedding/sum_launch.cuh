#pragma once

#include "term_list.cuh"
#include "tile_sum.cuh"

// A kernel that sums the terms of many tables. Each table has a Target, which says where its sums go.
namespace tandem::detail::cuda {

template <class Target>
struct SumJob {
  Tiling tiling;
  Target target;
};

/// This block's share of its table, in a TermList of SumJobs.
template <class List>
class TableShare {
 public:
  __device__ explicit TableShare(const List& list) : list_(list), job_(list.job_of_block()) {}

  __device__ int job() const { return job_; }
  __device__ const Tiling& tiling() const { return list_.jobs[job_].tiling; }
  __device__ const auto& target() const { return list_.jobs[job_].target; }
  __device__ unsigned blocks() const { return list_.first_block[job_ + 1] - list_.first_block[job_]; }

  /// Calls `finish(RowSumPack)` for the sums that this round completes.
  template <class Finish>
  __device__ void for_each_sum(Round round, Finish finish) const {
    const auto source_of = [&](int slot) {
      const auto [term, index] = list_.find(job_, slot);
      return term.source(index, tiling().width);
    };

    for (int64_t piece = block(); piece < tiling().pieces(); piece += blocks()) {
      const TileSum tile(tiling(), piece);

      if (round == Round::across_tiles) {
        tile.sum_across(finish);
      } else if (!tile.sum_within(source_of, finish)) {
        break;
      }
    }
  }

  /// Spreads [begin, end) over the threads of all the table's blocks.
  template <class Visit>
  __device__ void for_each_index(int64_t begin, int64_t end, Visit visit) const {
    for (int64_t i = begin + int64_t{block()} * usual_block + threadIdx.x; i < end;
         i += blocks() * usual_block) {
      visit(i);
    }
  }

 private:
  __device__ unsigned block() const { return blockIdx.x - list_.first_block[job_]; }

  const List& list_;
  int job_;
};

template <class Target>
struct TableTarget {
  const TableTerms* table;
  Target target;
};

/// Calls `run(list, round)` for both rounds. Every table gets a block, even one without slots.
template <class Target, class Run>
void launch_sums(const Context& context, const PooledVector<TableTarget<Target>>& tables, Run run) {
  PooledVector<TableJob<SumJob<Target>>> jobs;
  int64_t pieces = 1;
  int64_t carried_packs = 0;

  for (const auto& [table, target] : tables) {
    const Tiling tiling = Tiling::of(*table);
    jobs.push_back({table, {tiling, target}});
    pieces += tiling.pieces();
    carried_packs += tiling.carried_packs();
  }
  if (jobs.empty()) return;

  // Enough blocks to keep the GPU evenly busy to the end, yet few enough that each one's set-up pays.
  const int64_t pieces_per_block = ceil_div(pieces, 32 * context.sm_count());
  const Scratch<RowPack> carried(context, carried_packs);
  RowPack* next = carried.data();

  for (auto& [table, job, blocks] : jobs) {
    blocks = std::max<int64_t>(1, ceil_div(job.tiling.pieces(), pieces_per_block));
    job.tiling.carried = std::exchange(next, next + job.tiling.carried_packs());
  }

  with_term_lists<TermValues>(jobs, [&](const auto& list) {
    run(list, Round::within_tiles);
    run(list, Round::across_tiles);
  });
}

}  // namespace tandem::detail::cuda
