// Group normalisation. Given its statistics, a sample is normalised as a batch of pixels is.

#include "../families.h"
#include "channel_walk.h"

namespace tandem::detail::cpu {
namespace {

/// Calls `function(sample, its BatchNorm)`. Fewer samples than threads are each threaded within.
template <class Function>
void for_each_sample(const GroupNorm& norm, const Function& function) {
  const int64_t samples = norm.input.size(0);

  const auto visit = [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      function(i, BatchNorm{norm.input[i], norm.weight, norm.bias, norm.mean[i], norm.inverse_deviation[i]});
    }
  };
  samples < num_threads() ? visit(0, samples) : parallel_for(samples, 3 * norm.input.stride(0), visit);
}

/// Each of `channels` sums becomes the mean over all elements of its group.
void average_groups(float* sums, int64_t channels, const GroupNorm& norm) {
  const int64_t width = norm.group_channels();

  for (float* group = sums; group < sums + channels; group += width) {
    std::fill_n(group, width, std::accumulate(group, group + width, 0.0) / (width * norm.input.size(1)));
  }
}

/// The variance has a pass of its own: the mean of squares would lose it beside a large mean.
template <class T>
void measure_groups(const BatchNorm& sample, const GroupNorm& norm) {
  const ChannelRows rows(sample);
  const T* in = sample.input.data<T>();
  float* means = sample.mean.data<float>();
  float* scales = sample.inverse_deviation.data<float>();

  const auto average = [&](float* results, auto term) {
    const auto sum_strip = [=](int64_t first, int64_t end, int64_t channel, auto count) {
      TwoSums sums;
      for (int64_t row = first; row < end; ++row) {
        sums.first += term(load(in + row * rows.channels + channel, count), channel, count);
      }
      return sums;
    };
    sum_channels(rows, sum_strip, [=](int64_t channel, float sum, float) { results[channel] = sum; });
    average_groups(results, rows.channels, norm);
  };

  average(means, [](Floats x, int64_t, auto) { return x; });
  average(scales, [=](Floats x, int64_t channel, auto count) {
    const Floats centred = x - load(means + channel, count);
    return centred * centred;
  });
  std::transform(scales, scales + rows.channels, scales,
                 [&](float variance) { return 1 / std::sqrt(variance + norm.eps); });
}

/// `sums` is the sample's gradient of the weight, then that of the bias.
template <class T>
void write_input_gradient(T* grad_in, const T* grad_out, const float* sums, const BatchNorm& sample,
                          const GroupNorm& norm) {
  const ChannelRows rows(sample);
  const ChannelNorms norms(sample);
  const T* in = sample.input.data<T>();

  const Tensor memory = empty({2, rows.channels});
  float* means = memory.data<float>();
  for (int64_t i = 0; i < 2 * rows.channels; ++i) {
    means[i] = sums[i] * norms.weight[i % rows.channels];
  }
  average_groups(means, 2 * rows.channels, norm);

  rows.in_parallel([=](int64_t first, int64_t end, int64_t channel, auto count) {
    const ChannelNorm<Floats> own = load_norm(norms, channel, count);
    const Floats mean_product = load(means + channel, count);
    const Floats mean_slope = load(means + rows.channels + channel, count);

    for (int64_t i = first * rows.channels + channel; i < end * rows.channels; i += rows.channels) {
      store(
          grad_in + i,
          own.group_input_gradient(load(grad_out + i, count), load(in + i, count), mean_slope, mean_product),
          count);
    }
  });
}

}  // namespace

void Norms::group_norm(const Tensor& out, const GroupNorm& norm) {
  for_each_sample(norm, [&](int64_t i, const BatchNorm& sample) {
    with_floating_type(out.dtype(), [&]<class T>(T) { measure_groups<T>(sample, norm); });
    batch_norm(out[i], sample);
  });
}

void Norms::group_norm_backward(const Tensor& grad_in, const Tensor& of_samples, const Tensor& grad_out,
                                const GroupNorm& norm) {
  for_each_sample(norm, [&](int64_t i, const BatchNorm& sample) {
    const Tensor sums = of_samples[i];
    batch_norm_backward({}, sums[0], sums[1], grad_out[i], sample, /*was_measured=*/false);

    with_floating_type(grad_in.dtype(), [&]<class T>(T) {
      write_input_gradient(grad_in[i].data<T>(), grad_out[i].data<T>(), sums.data<float>(), sample, norm);
    });
  });
}

}  // namespace tandem::detail::cpu
