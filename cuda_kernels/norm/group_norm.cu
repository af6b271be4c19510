// Group normalisation, in one launch each way. A block takes one group of one sample, and counts on the
// caches for all its passes but the first.

#include <bit>

#include <tandem/core/internal/batch_norm.h>

#include "../cooperate.cuh"
#include "../families.h"
#include "../launch.cuh"

namespace tandem::detail::cuda {
namespace {

constexpr int group_block = 512;

/// A block's group. Its threads lie `columns` wide over the channels, and walk down the pixels.
struct NormedGroup {
  int64_t pixels, channels, groups, width;
  int columns;
  const float *weight, *bias;
  float *mean, *inverse_deviation;

  explicit NormedGroup(const GroupNorm& norm)
      : pixels(norm.input.size(1)),
        channels(norm.input.size(2)),
        groups(norm.groups),
        width(norm.group_channels()),
        columns(std::bit_ceil<uint64_t>(std::min<int64_t>(width, warp_size))),
        weight(norm.weight.data<float>()),
        bias(norm.bias.data<float>()),
        mean(norm.mean.data<float>()),
        inverse_deviation(norm.inverse_deviation.data<float>()) {}

  __device__ int64_t sample() const { return blockIdx.x / groups; }
  __device__ int64_t first_channel() const { return blockIdx.x % groups * width; }
  __device__ bool is_in_first_row() const { return threadIdx.x < columns; }
  __device__ float mean_of(float own_sum) const { return block_reduce(own_sum) / (pixels * width); }

  /// Calls `function(channel, whether it is in the group)`, as often in every thread.
  template <class Function>
  __device__ void for_own_channels(Function function) const {
    for (int64_t first = 0; first < width; first += columns) {
      const int64_t column = first + threadIdx.x % columns;
      function(first_channel() + column, column < width);
    }
  }

  /// Calls `function(offset)`.
  template <class Function>
  __device__ void for_own_pixels(int64_t channel, Function function) const {
#pragma unroll 4
    for (int64_t pixel = threadIdx.x / columns; pixel < pixels; pixel += group_block / columns) {
      function((sample() * pixels + pixel) * channels + channel);
    }
  }

  /// Calls `function(channel, offset)`.
  template <class Function>
  __device__ void for_own_elements(Function function) const {
    for_own_channels([&](int64_t channel, bool exists) {
      if (exists) for_own_pixels(channel, [&](int64_t i) { function(channel, i); });
    });
  }

  /// The first row of threads gets the sum of each column.
  __device__ float sum_of_column(float value) const {
    __shared__ float of_thread[group_block];

    for (int half = group_block / 2; half >= columns; half /= 2) {
      if (threadIdx.x >= half && threadIdx.x < 2 * half) of_thread[threadIdx.x] = value;
      __syncthreads();
      if (threadIdx.x < half) value += of_thread[threadIdx.x + half];
    }
    __syncthreads();  // A later call writes `of_thread` again.
    return value;
  }
};

template <class T>
__global__ void __launch_bounds__(group_block)
    group_norm_kernel(T* out, const T* in, NormedGroup group, float eps) {
  await_previous_kernel();

  const auto mean_of = [&](auto term) {
    float sum = 0;
    group.for_own_elements([&](int64_t, int64_t i) { sum += term(convert<float>(in[i])); });
    return group.mean_of(sum);
  };
  const float mean = mean_of([](float x) { return x; });
  const float scale = 1 / sqrtf(mean_of([=](float x) { return (x - mean) * (x - mean); }) + eps);

  group.for_own_channels([&](int64_t channel, bool exists) {
    if (!exists) return;

    const ChannelNorm<float> norm = {mean, scale, group.weight[channel], group.bias[channel]};
    group.for_own_pixels(channel,
                         [&](int64_t i) { out[i] = convert<T>(norm.output(convert<float>(in[i]), false)); });

    if (!group.is_in_first_row()) return;
    group.mean[group.sample() * group.channels + channel] = mean;
    group.inverse_deviation[group.sample() * group.channels + channel] = scale;
  });
}

template <class T>
__global__ void __launch_bounds__(group_block)
    group_norm_backward_kernel(T* grad_in, float* of_samples, const T* grad_out, const T* in,
                               NormedGroup group) {
  await_previous_kernel();

  const int64_t own = group.sample() * group.channels + group.first_channel();
  ChannelNorm<float> norm = {group.mean[own], group.inverse_deviation[own]};
  float* sums = of_samples + 2 * group.sample() * group.channels;
  float products = 0, slopes = 0;

  group.for_own_channels([&](int64_t channel, bool exists) {
    float of_weight = 0, of_bias = 0;
    if (exists) {
      group.for_own_pixels(channel, [&](int64_t i) {
        of_weight += convert<float>(grad_out[i]) * norm.standardized(convert<float>(in[i]));
        of_bias += convert<float>(grad_out[i]);
      });
    }

    of_weight = group.sum_of_column(of_weight);
    of_bias = group.sum_of_column(of_bias);
    if (!exists || !group.is_in_first_row()) return;

    sums[channel] = of_weight;
    sums[group.channels + channel] = of_bias;
    products += group.weight[channel] * of_weight;
    slopes += group.weight[channel] * of_bias;
  });

  const float mean_product = group.mean_of(products);
  const float mean_slope = group.mean_of(slopes);

  group.for_own_elements([&](int64_t channel, int64_t i) {
    norm.weight = group.weight[channel];
    grad_in[i] = convert<T>(norm.group_input_gradient(convert<float>(grad_out[i]), convert<float>(in[i]),
                                                      mean_slope, mean_product));
  });
}

LaunchShape block_for_each_group(const GroupNorm& norm) {
  return {.grid = dim3(norm.input.size(0) * norm.groups), .block = group_block};
}

}  // namespace

void Norms::group_norm(const Tensor& out, const GroupNorm& norm) {
  with_floating_type(out.dtype(), [&]<class T>(T) {
    launch(context_, group_norm_kernel<T>, block_for_each_group(norm), out.data<T>(), norm.input.data<T>(),
           NormedGroup(norm), norm.eps);
  });
}

void Norms::group_norm_backward(const Tensor& grad_in, const Tensor& of_samples, const Tensor& grad_out,
                                const GroupNorm& norm) {
  with_floating_type(grad_in.dtype(), [&]<class T>(T) {
    launch(context_, group_norm_backward_kernel<T>, block_for_each_group(norm), grad_in.data<T>(),
           of_samples.data<float>(), grad_out.data<T>(), norm.input.data<T>(), NormedGroup(norm));
  });
}

}  // namespace tandem::detail::cuda
