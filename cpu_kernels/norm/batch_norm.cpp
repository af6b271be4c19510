// Batch normalisation of rows [rows, channels].

#include <tandem/core/factories.h>
#include <tandem/core/internal/batch_norm.h>

#include "../families.h"
#include "../summation.h"

namespace tandem::detail::cpu {
namespace {

struct Rows {
  int64_t count, channels;

  explicit Rows(const BatchNorm& norm) : count(norm.rows()), channels(norm.channels()) {}

  /// Calls `function(first row, end row, channel, count of lanes)` on strips of a few rows by one vector, so
  /// that what belongs to a channel stays in registers while the rows stay in the cache.
  template <class Function>
  [[gnu::flatten]] void for_each_strip(int64_t begin, int64_t end, Function function) const {
    const int64_t height = std::clamp<int64_t>(1024 / channels, 8, terms_per_subtotal);

    for (int64_t first = begin; first < end; first += height) {
      for_each_vector(0, channels, [&](int64_t channel, auto lanes_used) {
        function(first, std::min(end, first + height), channel, lanes_used);
      });
    }
  }

  template <class Function>
  void in_parallel(const Function& function) const {
    parallel_for(count, channels, [&](int64_t begin, int64_t end) { for_each_strip(begin, end, function); });
  }
};

struct TwoSums {
  Floats first = {}, second = {};
};

/// Adds up the TwoSums that `sum_strip` gives for each strip, and calls `finish(channel, first, second)`. The
/// segments depend on the shape alone, so any number of threads gives the same bits.
template <class SumStrip, class Finish>
void sum_channels(Rows rows, const SumStrip& sum_strip, const Finish& finish) {
  const int64_t segments = std::clamp<int64_t>(rows.count / 256, 1, 64);
  const int64_t width = divide_up(rows.channels, lanes) * lanes;

  const Tensor memory = zeros({segments, 2, width}, {.dtype = DType::int64});
  auto* const totals = static_cast<double*>(memory.raw_data());

  parallel_for(segments, rows.count / segments * rows.channels, [&](int64_t begin, int64_t end) {
    for (int64_t segment = begin; segment < end; ++segment) {
      double* const own = totals + segment * 2 * width;

      rows.for_each_strip(
          rows.count * segment / segments, rows.count * (segment + 1) / segments,
          [&](int64_t first, int64_t last, int64_t channel, auto count) {
            const TwoSums sums = sum_strip(first, last, channel, count);
            for_each_lane([&](int lane) { own[channel + lane] += sums.first[lane]; });
            for_each_lane([&](int lane) { own[width + channel + lane] += sums.second[lane]; });
          });
    }
  });

  for (int64_t i = 2 * width; i < segments * 2 * width; i += 2 * width) {
    std::transform(totals, totals + 2 * width, totals + i, totals, std::plus());
  }
  for (int64_t channel = 0; channel < rows.channels; ++channel) {
    finish(channel, totals[channel], totals[width + channel]);
  }
}

template <class Count>
ChannelNorm<Floats> load_norm(const ChannelNorms& norms, int64_t channel, Count count) {
  return {load(norms.mean + channel, count), load(norms.inverse_deviation + channel, count),
          load(norms.weight + channel, count), load(norms.bias + channel, count)};
}

template <class T>
void measure(const Moments& moments, const T* in, Rows rows) {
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
void write_output(T* out, const T* in, ChannelNorms norms, Rows rows) {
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
  Rows rows;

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
  with_floating_type(norm.input.dtype(),
                     [&]<class T>(T) { measure(Moments(norm, running), norm.input.data<T>(), Rows(norm)); });
}

void Norms::batch_norm(const Tensor& out, const BatchNorm& norm) {
  with_floating_type(out.dtype(), [&]<class T>(T) {
    write_output(out.data<T>(), norm.input.data<T>(), ChannelNorms(norm), Rows(norm));
  });
}

void Norms::batch_norm_backward(const Tensor& grad_in, const Tensor& grad_weight, const Tensor& grad_bias,
                                const Tensor& grad_out, const BatchNorm& norm, bool was_measured) {
  const Rows rows(norm);

  with_floating_type(grad_out.dtype(), [&]<class T>(T) {
    const Gradients<T> gradients = {norm.input.data<T>(),    grad_out.data<T>(), grad_weight.data<float>(),
                                    grad_bias.data<float>(), ChannelNorms(norm), rows};
    gradients.sum_for_parameters();
    if (grad_in.defined()) gradients.write_for_input(grad_in.data<T>(), was_measured ? 1.0 / rows.count : 0);
  });
}

}  // namespace tandem::detail::cpu
