// Batch normalisation of rows [rows, channels].

#include "../families.h"
#include "channel_walk.h"

namespace tandem::detail::cpu {
namespace {

template <class T>
void measure(const Moments& moments, const T* in, ChannelRows rows) {
  const auto sum_strip = [=](int64_t first, int64_t end, int64_t channel, auto count) {
    const Floats origin = load(in + channel, count);
    TwoSums sums;

    for (int64_t row = first; row < end; ++row) {
      const Floats offset = load(in + row * rows.channels + channel, count) - origin;
      sums.first += offset;
      sums.second += offset * offset;
    }
    return sums;
  };

  sum_channels(rows, sum_strip, [&](int64_t channel, float sum, float sum_of_squares) {
    moments.store(in, channel, convert<float>(in[channel]), sum, sum_of_squares);
  });
}

template <class T>
void write_output(T* out, const T* in, ChannelNorms norms, ChannelRows rows) {
  rows.in_parallel([=](int64_t first, int64_t end, int64_t channel, auto count) {
    const ChannelNorm<Floats> norm = load_norm(norms, channel, count);

    for (int64_t i = first * rows.channels + channel; i < end * rows.channels; i += rows.channels) {
      store(out + i, norm.output(load(in + i, count), norms.relu), count);
    }
  });
}

template <class T>
struct Gradients {
  const T* in;
  const T* grad_out;
  float* grad_weight;
  float* grad_bias;
  ChannelNorms norms;
  ChannelRows rows;

  void sum_for_parameters() const {
    const auto sum_strip = [*this](int64_t first, int64_t end, int64_t channel, auto count) {
      const ChannelNorm<Floats> norm = load_norm(norms, channel, count);
      TwoSums sums;

      for (int64_t i = first * rows.channels + channel; i < end * rows.channels; i += rows.channels) {
        const Floats x = load(in + i, count);
        const Floats grad = norm.masked(load(grad_out + i, count), x, norms.relu);
        sums.first += grad;
        sums.second += grad * norm.standardized(x);
      }
      return sums;
    };

    sum_channels(rows, sum_strip, [&](int64_t channel, float sum, float sum_of_products) {
      grad_bias[channel] = sum;
      grad_weight[channel] = sum_of_products;
    });
  }

  /// `scale` turns the parameters' gradients into the means that `input_gradient` takes.
  void write_for_input(T* grad_in, float scale) const {
    rows.in_parallel([*this, grad_in, scale](int64_t first, int64_t end, int64_t channel, auto count) {
      const ChannelNorm<Floats> norm = load_norm(norms, channel, count);
      const Floats mean_grad = scale * load(grad_bias + channel, count);
      const Floats mean_product = scale * load(grad_weight + channel, count);

      for (int64_t i = first * rows.channels + channel; i < end * rows.channels; i += rows.channels) {
        const Floats x = load(in + i, count);
        const Floats grad = norm.masked(load(grad_out + i, count), x, norms.relu);
        store(grad_in + i, norm.input_gradient(grad, x, mean_grad, mean_product), count);
      }
    });
  }
};

}  // namespace

void Norms::measure_batch(const BatchNorm& norm, const RunningStatistics& running) {
  with_floating_type(norm.input.dtype(), [&]<class T>(T) {
    measure(Moments(norm, running), norm.input.data<T>(), ChannelRows(norm));
  });
}

void Norms::batch_norm(const Tensor& out, const BatchNorm& norm) {
  with_floating_type(out.dtype(), [&]<class T>(T) {
    write_output(out.data<T>(), norm.input.data<T>(), ChannelNorms(norm), ChannelRows(norm));
  });
}

void Norms::batch_norm_backward(const Tensor& grad_in, const Tensor& grad_weight, const Tensor& grad_bias,
                                const Tensor& grad_out, const BatchNorm& norm, bool was_measured) {
  const ChannelRows rows(norm);

  with_floating_type(grad_out.dtype(), [&]<class T>(T) {
    const Gradients<T> gradients = {norm.input.data<T>(),    grad_out.data<T>(), grad_weight.data<float>(),
                                    grad_bias.data<float>(), ChannelNorms(norm), rows};
    gradients.sum_for_parameters();
    if (grad_in.defined()) gradients.write_for_input(grad_in.data<T>(), was_measured ? 1.0 / rows.count : 0);
  });
}

}  // namespace tandem::detail::cpu
