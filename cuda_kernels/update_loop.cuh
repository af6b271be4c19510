#pragma once

#include <array>

#include <tandem/core/detail/pack.cuh>
#include <tandem/core/internal/update_rules.h>

#include "cooperate.cuh"
#include "jobs.cuh"

// The loop of every built-in optimizer. One launch takes a whole step: dense parameters, the used rows of
// tables, and the step counts.
namespace tandem::detail::cuda {

template <class Options>
struct UpdateJob {
  GradientRows gradient;
  float* parameter;
  int64_t* step;
  const float* used;
  const void* options;
  std::array<float*, most_state<UpdateRule<Options>>()> state;  ///< Null beyond those that it has.

  static UpdateJob of(const ParameterUpdate& update) {
    UpdateJob job = {GradientRows::of(update.gradient), update.parameter.data<float>(),
                     optional_data<int64_t>(update.step), optional_data<float>(update.used),
                     optional_data<uint8_t>(update.options)};

    for (size_t k = 0; k < update.state.size(); ++k) {
      job.state.at(k) = update.state[k].data<float>();
    }
    return job;
  }

  __device__ int state_count() const {
    int count = 0;
    for (const float* array : state) {
      count += array != nullptr;
    }
    return count;
  }

  template <size_t... k>
  __device__ void apply(const UpdateRule<Options>& rule, GradientPack at, std::index_sequence<k...>) const {
    constexpr int n = GradientRows::n;
    const auto grad = load_some<n>(gradient.values + at.in_gradient, at.available);

    Pack<float, n> values[] = {load_some<n>(parameter + at.in_parameter, at.available),
                               load_some<n>(state[k] + at.in_parameter, at.available)...};
    for (int i = 0; i < n; ++i) {
      rule(values[0][i], grad[i], values[1 + k][i]...);
    }

    store_some(parameter + at.in_parameter, values[0], at.available);
    (store_some(state[k] + at.in_parameter, values[1 + k], at.available), ...);
  }
};

template <class Options, class List>
__global__ void update_kernel(const __grid_constant__ List list, const int* fault_raised,
                              unsigned* ticket_counters) {
  using Rule = UpdateRule<Options>;
  __shared__ Rule shared_rule;

  const int index = list.job_of_block();
  const UpdateJob<Options>& job = list.jobs[index];
  await_previous_kernel();

  // One thread works the rule out, since that takes double precision, of which most GPUs have little.
  int64_t step = 0;
  bool skip = false;
  if (threadIdx.x == 0) {
    step = job.step ? *job.step + 1 : 0;
    skip = (*fault_raised != 0) | (job.used && *job.used == 0);
    shared_rule = make_rule<Options>(job.options, {step, job.gradient.ids != nullptr});
  }
  if (__syncthreads_or(skip)) return;

  const Rule rule = shared_rule;
  with_state_count<Rule>(job.state_count(), [&](auto indices) {
    list.for_each_pack(index, [&](GradientPack at) { job.apply(rule, at, indices); });
  });

  // The count, which only the first thread knows, may move once every block of the job has read it.
  if (step > 0 && draws_last_ticket(ticket_counters + index, list.blocks_of(index))) *job.step = step;
}

template <class Options>
void update_all(const Context& context, std::span<const ParameterUpdate> updates) {
  // Enough blocks to keep the GPU evenly busy to the end, yet few enough that each uses its rule for long.
  const int64_t wanted_blocks = 128 * context.sm_count();

  with_job_lists<UpdateJob<Options>>(updates, wanted_blocks, [&]<class List>(const List& list) {
    launch(context, update_kernel<Options, List>, {.grid = list.blocks(), .block = usual_block}, list,
           context.faults().raised, context.tickets());
  });
}

}  // namespace tandem::detail::cuda
