// Losses that are a sum over elements: squared error and binary cross-entropy.

#include <tandem/core/detail/pack.cuh>

#include "../cooperate.cuh"
#include "../families.h"
#include "../launch.cuh"

namespace tandem::detail::cuda {
namespace {

/// They repeat if there are fewer than inputs.
struct Targets {
  const float* values;
  int64_t period;

  explicit Targets(const Tensor& target) : values(target.data<float>()), period(target.numel()) {}

  /// For the pack from `first` of `count` inputs.
  template <int n>
  __device__ Pack<float, n> read(int64_t first, int64_t count) const {
    if (period == count) return load_some<n>(values + first, count - first);

    Pack<float, n> pack;
    int64_t position = first % period;
    for (int i = 0; i < n; ++i) {
      pack[i] = values[position];
      if (++position == period) position = 0;
    }
    return pack;
  }
};

template <class Loss, class T>
__global__ void loss_kernel(float* total, const T* input, Targets targets, int64_t count, float scale,
                            GridSum<float> grid_sum) {
  await_previous_kernel();

  constexpr int n = pack_size<T>;
  float sum = 0;

  for (int64_t first = thread_number() * n; first < count; first += thread_count() * n) {
    const auto x = load_some<n>(input + first, count - first);
    const auto y = targets.read<n>(first, count);

    for (int i = 0; i < n; ++i) {
      if (i < count - first) sum += Loss{}(convert<float>(x[i]), y[i]);
    }
  }
  grid_sum(sum, [&](float all) { *total = scale * all; });
}

template <class Loss, class T>
__global__ void loss_backward_kernel(T* grad_input, const T* input, Targets targets, int64_t count,
                                     const float* grad, float scale) {
  await_previous_kernel();

  constexpr int n = pack_size<T>;
  const int64_t first = thread_number() * n;
  if (first >= count) return;

  const float factor = scale * *grad;
  auto x = load_some<n>(input + first, count - first);
  const auto y = targets.read<n>(first, count);

  for (int i = 0; i < n; ++i) {
    x[i] = convert<T>(factor * Loss{}.slope(convert<float>(x[i]), y[i]));
  }
  store_some(grad_input + first, x, count - first);
}

}  // namespace

void Losses::pointwise(PointwiseLoss loss, const Tensor& total, const Tensor& input, const Tensor& target,
                       float scale) {
  with_functor(loss, [&]<class Loss>(Loss) {
    with_floating_type(input.dtype(), [&]<class T>(T) {
      // An empty input still has a total.
      const int64_t packs = std::max<int64_t>(1, ceil_div(input.numel(), pack_size<T>));
      const LaunchShape shape = one_thread_each(packs, max_summing_blocks);
      const Scratch<float> of_block(context_, shape.grid.x);

      launch(context_, loss_kernel<Loss, T>, shape, total.data<float>(), input.data<T>(), Targets(target),
             input.numel(), scale, GridSum<float>{of_block.data(), context_.tickets()});
    });
  });
}

void Losses::pointwise_backward(PointwiseLoss loss, const Tensor& grad_input, const Tensor& input,
                                const Tensor& target, const Tensor& grad, float scale) {
  with_functor(loss, [&]<class Loss>(Loss) {
    with_floating_type(input.dtype(), [&]<class T>(T) {
      launch(context_, loss_backward_kernel<Loss, T>, one_thread_each(ceil_div(input.numel(), pack_size<T>)),
             grad_input.data<T>(), input.data<T>(), Targets(target), input.numel(), grad.data<float>(),
             scale);
    });
  });
}

}  // namespace tandem::detail::cuda
