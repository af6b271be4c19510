// What all optimizers share, each one launch over all gradients: chiefly the two halves of clipping by norm.

#include <tandem/core/internal/normalizers.h>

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
__global__ void sum_of_squares_kernel(const __grid_constant__ List list, SumOfSquares* total, bool accumulate,
                                      GridSum<SumOfSquares> grid_sum) {
  const int job = list.job_of_block();
  const float* values = list.jobs[job].gradient.values;
  await_previous_kernel();

  SumOfSquares sum = {};
  list.for_each_pack(job, [&](GradientPack at) {
    const auto x = load_some<GradientRows::n>(values + at.in_gradient, at.available);
    const auto small = x * SumOfSquares::shrink;

    for (int i = 0; i < GradientRows::n; ++i) {
      sum = sum + SumOfSquares{x[i] * x[i], small[i] * small[i]};
    }
  });
  grid_sum(sum, [&](SumOfSquares all) { *total = accumulate ? *total + all : all; });
}

template <class List>
__global__ void clip_kernel(const __grid_constant__ List list, float* norm, const SumOfSquares* squares,
                            float max_norm) {
  const int job = list.job_of_block();
  float* values = list.jobs[job].gradient.values;
  await_previous_kernel();

  const Clipping clipping(*squares, max_norm);
  if (thread_number() == 0) *norm = clipping.norm();
  if (clipping.changes_nothing()) return;

  list.for_each_pack(job, [&](GradientPack at) {
    const auto x = load_some<GradientRows::n>(values + at.in_gradient, at.available);
    store_some(values + at.in_gradient, clipping(x), at.available);
  });
}

template <class List>
__global__ void scale_kernel(const __grid_constant__ List list, const float* factor_address) {
  const int job = list.job_of_block();
  float* values = list.jobs[job].gradient.values;
  await_previous_kernel();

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

void Optimizers::sum_of_squares(const Tensor& squares, std::span<const Gradient> gradients) {
  if (gradients.empty()) return Elementwise(context_).fill(squares, 0);

  bool accumulate = false;
  with_job_lists<Clip<true>>(gradients, max_summing_blocks, [&]<class List>(const List& list) {
    const Scratch<SumOfSquares> of_block(context_, list.blocks());

    launch(context_, sum_of_squares_kernel<List>, {.grid = list.blocks(), .block = usual_block}, list,
           static_cast<SumOfSquares*>(squares.raw_data()), accumulate,
           GridSum<SumOfSquares>{of_block.data(), context_.tickets()});
    accumulate = true;
  });
}

void Optimizers::clip(const Tensor& norm, std::span<const Gradient> gradients, const Tensor& squares,
                      float max_norm) {
  with_job_lists<Clip<false>>(gradients, 128 * context_.sm_count(), [&]<class List>(const List& list) {
    launch(context_, clip_kernel<List>, {.grid = list.blocks(), .block = usual_block}, list,
           norm.data<float>(), static_cast<const SumOfSquares*>(squares.raw_data()), max_norm);
  });
}

void Optimizers::scale(std::span<const Gradient> gradients, const Tensor& factor) {
  with_job_lists<Clip<false>>(gradients, 128 * context_.sm_count(), [&]<class List>(const List& list) {
    launch(context_, scale_kernel<List>, {.grid = list.blocks(), .block = usual_block}, list,
           factor.data<float>());
  });
}

}  // namespace tandem::detail::cuda
