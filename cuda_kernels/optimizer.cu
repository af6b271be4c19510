// What all optimizers share, each one launch over all gradients: chiefly the two halves of clipping by norm.

#include "update_loop.cuh"

namespace tandem::detail::cuda {
namespace {

template <bool is_sum>
struct Clip {
  static constexpr bool sums = is_sum;

  GradientRows gradient;

  static Clip of(const Gradient& gradient) { return {GradientRows::of(gradient)}; }
};

template <class List>
__global__ void sum_of_squares_kernel(const __grid_constant__ List list, float* total, bool accumulate,
                                      GridSum<float> grid_sum) {
  const int job = list.job_of_block();
  const float* values = list.jobs[job].gradient.values;
  await_previous_kernel();

  float sum = 0;
  list.for_each_pack(job, [&](GradientPack at) {
    const auto x = load_some<GradientRows::n>(values + at.in_gradient, at.available);
    for (int i = 0; i < GradientRows::n; ++i) {
      sum += x[i] * x[i];
    }
  });
  grid_sum(sum, [&](float all) { *total = accumulate ? *total + all : all; });
}

template <class List>
__global__ void scale_kernel(const __grid_constant__ List list, const float* factor_address) {
  const int job = list.job_of_block();
  float* values = list.jobs[job].gradient.values;
  await_previous_kernel();

  // Most steps need no clipping.
  const float factor = *factor_address;
  if (factor == 1) return;

  list.for_each_pack(job, [&](GradientPack at) {
    const auto x = load_some<GradientRows::n>(values + at.in_gradient, at.available);
    store_some(values + at.in_gradient, factor == 0 ? repeated<GradientRows::n>(0.f) : x * factor,
               at.available);
  });
}

}  // namespace

void Optimizers::assign(std::span<const ParameterUpdate> updates) {
  update_from_sums<Assign>(context_, updates);
}

void Optimizers::sum_of_squares(const Tensor& total, std::span<const Gradient> gradients) {
  if (gradients.empty()) return Elementwise(context_).fill(total, 0);

  bool accumulate = false;
  with_job_lists<Clip<true>>(gradients, max_summing_blocks, [&]<class List>(const List& list) {
    const Scratch<float> of_block(context_, list.blocks());

    launch(context_, sum_of_squares_kernel<List>, {.grid = list.blocks(), .block = usual_block}, list,
           total.data<float>(), accumulate, GridSum<float>{of_block.data(), context_.tickets()});
    accumulate = true;
  });
}

void Optimizers::scale(std::span<const Gradient> gradients, const Tensor& factor) {
  with_job_lists<Clip<false>>(gradients, 128 * context_.sm_count(), [&]<class List>(const List& list) {
    launch(context_, scale_kernel<List>, {.grid = list.blocks(), .block = usual_block}, list,
           factor.data<float>());
  });
}

}  // namespace tandem::detail::cuda
