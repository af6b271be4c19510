// An optimizer's whole step in one launch: dense parameters, the used rows of tables, and the step counts.

#include <tandem/core/detail/pack.cuh>
#include <tandem/core/internal/update_rules.h>

#include "cooperate.cuh"
#include "jobs.cuh"

namespace tandem::detail::cuda {
namespace {

constexpr int n = GradientRows::n;

struct Update {
  GradientRows gradient;
  float* parameter;
  float* first_moment;
  float* second_moment;
  int64_t* step;
  const float* used;
  const UpdateOptions* options;

  static Update of(const ParameterUpdate& update) {
    return {GradientRows::of(update.gradient),
            update.parameter.data<float>(),
            optional_data<float>(update.first_moment),
            optional_data<float>(update.second_moment),
            update.step.data<int64_t>(),
            optional_data<float>(update.used),
            static_cast<const UpdateOptions*>(update.options.raw_data())};
  }
};

struct Sgd {
  using Rule = SgdRule;

  __device__ static Rule rule(const Update& job, int64_t step) { return {*job.options, step}; }

  __device__ static void apply(const Rule& rule, const Update& job, GradientPack at) {
    const auto grad = load_some<n>(job.gradient.values + at.in_gradient, at.available);
    auto parameter = load_some<n>(job.parameter + at.in_parameter, at.available);

    if (job.first_moment) {
      auto buffer = load_some<n>(job.first_moment + at.in_parameter, at.available);
      for (int i = 0; i < n; ++i) {
        rule(parameter[i], grad[i], buffer[i]);
      }
      store_some(job.first_moment + at.in_parameter, buffer, at.available);
    } else {
      for (int i = 0; i < n; ++i) {
        rule(parameter[i], grad[i]);
      }
    }
    store_some(job.parameter + at.in_parameter, parameter, at.available);
  }
};

struct Adam {
  using Rule = AdamRule;

  __device__ static Rule rule(const Update& job, int64_t step) {
    return {*job.options, step, /*lazy=*/job.gradient.ids != nullptr};
  }

  __device__ static void apply(const Rule& rule, const Update& job, GradientPack at) {
    const auto grad = load_some<n>(job.gradient.values + at.in_gradient, at.available);
    auto parameter = load_some<n>(job.parameter + at.in_parameter, at.available);
    auto first = load_some<n>(job.first_moment + at.in_parameter, at.available);
    auto second = load_some<n>(job.second_moment + at.in_parameter, at.available);

    for (int i = 0; i < n; ++i) {
      rule(parameter[i], grad[i], first[i], second[i]);
    }

    store_some(job.parameter + at.in_parameter, parameter, at.available);
    store_some(job.first_moment + at.in_parameter, first, at.available);
    store_some(job.second_moment + at.in_parameter, second, at.available);
  }
};

template <class Algorithm, class List>
__global__ void update_kernel(const __grid_constant__ List list, const int* fault_raised,
                              unsigned* ticket_counters) {
  using Rule = typename Algorithm::Rule;
  __shared__ Rule shared_rule;

  const int index = list.job_of_block();
  const Update& job = list.jobs[index];
  await_previous_kernel();

  // One thread works the rule out, since that takes double precision, of which most GPUs have little.
  int64_t step = 0;
  bool skip = false;
  if (threadIdx.x == 0) {
    step = *job.step + 1;
    skip = (*fault_raised != 0) | (job.used && *job.used == 0);
    shared_rule = Algorithm::rule(job, step);
  }
  if (__syncthreads_or(skip)) return;

  const Rule rule = shared_rule;
  list.for_each_pack(index, [&](GradientPack at) { Algorithm::apply(rule, job, at); });

  // The count may move only once every block of the job has read it.
  if (threadIdx.x == 0 && draws_last_ticket(ticket_counters + index, list.blocks_of(index))) *job.step = step;
}

template <class Algorithm>
void update_all(const Context& context, std::span<const ParameterUpdate> updates) {
  // Enough blocks to keep the GPU evenly busy to the end, yet few enough that each uses its rule for long.
  const int64_t wanted_blocks = 128 * context.sm_count();

  with_job_lists<Update>(updates, wanted_blocks, [&]<class List>(const List& list) {
    launch(context, update_kernel<Algorithm, List>, {.grid = list.blocks(), .block = usual_block}, list,
           context.faults().raised, context.tickets());
  });
}

}  // namespace

void Optimizers::sgd(std::span<const ParameterUpdate> updates) {
  update_all<Sgd>(context_, updates);
}

void Optimizers::adam(std::span<const ParameterUpdate> updates) {
  update_all<Adam>(context_, updates);
}

}  // namespace tandem::detail::cuda
