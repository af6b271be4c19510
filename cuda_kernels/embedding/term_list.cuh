#pragma once

#include <tandem/core/internal/kernels/embedding.h>

#include "../launch_list.cuh"

namespace tandem::detail::cuda {

/// A launch over many tables, with a job for each and what the kernel needs of their terms.
template <class Job, class Term, int capacity>
struct TermList : LaunchList<Job, capacity> {
  static constexpr size_t term_capacity = 4 * capacity;

  int first_term[capacity + 1];
  int first_slot[term_capacity];
  Term terms[term_capacity];

  struct Slot {
    const Term& term;
    unsigned index;  ///< Within the term.
  };

  __device__ Slot find(int job, int slot) const {
    int low = first_term[job];
    for (int high = first_term[job + 1]; high - low > 1;) {
      const int middle = (low + high) / 2;
      (first_slot[middle] <= slot ? low : high) = middle;
    }
    return {terms[low], static_cast<unsigned>(slot - first_slot[low])};
  }
};

template <class Job>
struct TableJob {
  const TableTerms* table;
  Job job;
  int64_t blocks;
};

/// Calls `run(list)` with `Term::of` each term: once, unless there are very many tables. Long arguments slow
/// a launch down, so a few tables get a short list.
template <class Term, class Job, class Run>
void with_term_lists(const PooledVector<TableJob<Job>>& jobs, Run run) {
  constexpr int few = 4;
  constexpr int many = 64;
  using ShortList = TermList<Job, Term, few>;
  using LongList = TermList<Job, Term, many>;
  static_assert(sizeof(LongList) < 32'000 && LongList::term_capacity >= TableTerms::most_terms);

  const auto run_as = [&](auto list, size_t begin, size_t end) {
    for (int terms = 0; const auto& [table, job, blocks] : std::span(jobs).subspan(begin, end - begin)) {
      for (int slots = 0; const RowTerms& term : table->terms) {
        list.first_slot[terms] = slots;
        list.terms[terms++] = Term::of(term);
        slots += term.ids.numel();
      }
      list.add(job, blocks);
      list.first_term[list.count] = terms;
    }
    run(list);
  };

  for (size_t begin = 0, end = 0; begin < jobs.size(); begin = end) {
    size_t terms = 0;
    for (; end < std::min(jobs.size(), begin + many); ++end) {
      if (terms + jobs[end].table->terms.size() > LongList::term_capacity) break;
      terms += jobs[end].table->terms.size();
    }

    const bool is_short = end - begin <= few && terms <= ShortList::term_capacity;
    is_short ? run_as(ShortList{}, begin, end) : run_as(LongList{}, begin, end);
  }
}

}  // namespace tandem::detail::cuda
