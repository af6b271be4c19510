#pragma once

#include <array>

#include <tandem/core/detail/pack.cuh>
#include <tandem/core/internal/update_rules.h>

#include "cooperate.cuh"
#include "embedding/sum_launch.cuh"
#include "jobs.cuh"

// The loops of every built-in optimizer. One launch takes all dense parameters and summed rows, with their
// step counts. Two more take all tables whose terms are not summed yet, and update each row as its sum is
// done.
namespace tandem::detail::cuda {

/// What an update changes of one parameter.
template <class Options>
struct UpdateTarget {
  using Rule = UpdateRule<Options>;

  float* parameter;
  int64_t* step;
  const float* used;
  const void* options;
  std::array<float*, UpdatesRows<Options> ? 1 : most_state<Rule>()>
      state;  ///< Null beyond those that it has.

  static UpdateTarget of(const ParameterUpdate& update) {
    UpdateTarget target = {update.parameter.data<float>(), data_or_null<int64_t>(update.step),
                           data_or_null<float>(update.used), data_or_null<uint8_t>(update.options)};

    for (size_t k = 0; k < update.state.size(); ++k) {
      target.state.at(k) = update.state[k].data<float>();
    }
    return target;
  }

  __device__ int state_count() const {
    int count = 0;
    for (const float* array : state) {
      count += array != nullptr;
    }
    return count;
  }

  /// Calls `work(rule)` in the whole block, unless the update is cancelled. Returns the number of the step,
  /// in the first thread only, if it was taken and is counted. Otherwise 0.
  template <class Work>
  __device__ int64_t with_rule(bool is_row_sparse, const int* fault_raised, Work work) const {
    __shared__ Rule shared_rule;

    // One thread works the rule out, since that takes double precision, of which most GPUs have little.
    int64_t number = 0;
    bool skip = false;
    if (threadIdx.x == 0) {
      number = step ? *step + 1 : 0;
      skip = (*fault_raised != 0) | (used && *used == 0);
      shared_rule = make_rule<Options>(options, {number, is_row_sparse});
    }
    if (__syncthreads_or(skip)) return 0;

    work(Rule(shared_rule));
    return number;
  }

  /// The count may move once each of the parameter's `blocks` has read it.
  __device__ void count_step(int64_t number, unsigned* ticket_counter, unsigned blocks) const {
    if (number > 0 && draws_last_ticket(ticket_counter, blocks)) *step = number;
  }

  /// Updates the `available` elements from `first` on, or a pack of them.
  template <int n, size_t... k>
  __device__ void apply(const Rule& rule, const Pack<float, n>& grad, int64_t first, int64_t available,
                        std::index_sequence<k...>) const {
    Pack<float, n> values[] = {load_some<n>(parameter + first, available),
                               load_some<n>(state[k] + first, available)...};
    for (int i = 0; i < n; ++i) {
      rule(values[0][i], grad[i], values[1 + k][i]...);
    }

    store_some(parameter + first, values[0], available);
    (store_some(state[k] + first, values[1 + k], available), ...);
  }
};

template <class Options>
struct UpdateJob {
  static constexpr bool sums = false;

  GradientRows gradient;
  UpdateTarget<Options> target;

  static UpdateJob of(const ParameterUpdate* update) {
    return {GradientRows::of(update->gradient), UpdateTarget<Options>::of(*update)};
  }
};

template <class Options, class List>
__global__ void update_kernel(const __grid_constant__ List list, const int* fault_raised,
                              unsigned* ticket_counters) {
  using Rule = UpdateRule<Options>;
  const int job = list.job_of_block();
  const GradientRows& gradient = list.jobs[job].gradient;
  const UpdateTarget<Options>& target = list.jobs[job].target;
  await_previous_kernel();

  const int64_t step = target.with_rule(gradient.is_sparse, fault_raised, [&](const Rule& rule) {
    with_state_count<Rule>(target.state_count(), [&](auto indices) {
      list.for_each_pack(job, [&](GradientPack at) {
        const auto grad = load_some<GradientRows::n>(gradient.values + at.in_gradient, at.available);
        target.apply(rule, grad, at.in_parameter, at.available, indices);
      });
    });
  });
  target.count_step(step, ticket_counters + job, list.blocks_of(job));
}

template <class Options, class List>
__global__ void sum_and_update_kernel(const __grid_constant__ List list, Round round, const int* fault_raised,
                                      unsigned* ticket_counters) {
  using Rule = UpdateRule<Options>;
  const TableShare share(list);
  const UpdateTarget<Options>& target = share.target();
  const int64_t width = share.tiling().width;
  await_previous_kernel();

  const int64_t step = target.with_rule(true, fault_raised, [&](const Rule& rule) {
    share.for_each_sum(round, [&](const RowSumPack& sum) {
      with_state_count<Rule>(target.state_count(), [&](auto indices) {
        target.apply(rule, sum.values, sum.id * width + sum.column, width - sum.column, indices);
      });
    });
  });
  if (round == Round::across_tiles) target.count_step(step, ticket_counters + share.job(), share.blocks());
}

/// Leaves out the updates whose gradients are still terms.
template <class Options>
void update_from_sums(const Context& context, std::span<const ParameterUpdate> updates) {
  PooledVector<const ParameterUpdate*> summed;
  for (const ParameterUpdate& update : updates) {
    if (!update.gradient.terms) summed.push_back(&update);
  }

  // Enough blocks to keep the GPU evenly busy to the end, yet few enough that each uses its rule for long.
  const int64_t wanted_blocks = 128 * context.sm_count();

  with_job_lists<UpdateJob<Options>, const ParameterUpdate*>(
      summed, wanted_blocks, [&]<class List>(const List& list) {
        launch(context, update_kernel<Options, List>, list.shape(), list, context.faults().raised,
               context.tickets());
      });
}

template <class Options>
void update_from_terms(const Context& context, std::span<const ParameterUpdate> updates) {
  PooledVector<TableTarget<UpdateTarget<Options>>> tables;
  for (const ParameterUpdate& update : updates) {
    if (update.gradient.terms) tables.push_back({update.gradient.terms, UpdateTarget<Options>::of(update)});
  }

  launch_sums(context, tables, [&]<class List>(const List& list, Round round) {
    launch(context, sum_and_update_kernel<Options, List>, list.shape(), list, round, context.faults().raised,
           context.tickets());
  });
}

template <class Options>
void update_all(const Context& context, std::span<const ParameterUpdate> updates) {
  update_from_sums<Options>(context, updates);
  update_from_terms<Options>(context, updates);
}

}  // namespace tandem::detail::cuda
