#pragma once

#include <tandem/core/internal/functors.h>
#include <tandem/core/internal/kernels/norm.h>

// The arithmetic of batch normalisation, once, for both back ends.
namespace tandem::detail {

/// Turns sums over a batch into its statistics.
class Moments {
 public:
  Moments(const BatchNorm& norm, const RunningStatistics& running)
      : mean_(norm.mean.data<float>()),
        inverse_deviation_(norm.inverse_deviation.data<float>()),
        running_mean_(running.mean.data<float>()),
        running_variance_(running.variance.data<float>()),
        rows_(norm.rows()),
        channels_(norm.channels()),
        count_(static_cast<float>(rows_)),
        momentum_(running.momentum),
        epsilon_(running.epsilon) {}

  /// The sums are of x - origin and of its square. The origin is one of the channel's own values, so that the
  /// variance does not cancel away when the mean is large.
  template <class T>
  TANDEM_HOST_DEVICE void store(const T* input, int64_t channel, float origin, float sum,
                                float sum_of_squares) const {
    const float offset = sum / count_;
    const float mean = origin + offset;
    const float variance = functors::Relu{}(sum_of_squares / count_ - offset * offset);

    mean_[channel] = mean;
    inverse_deviation_[channel] = 1 / sqrtf(variance + epsilon_);

    const bool only_squares_overflow = sum_of_squares == INFINITY && fabsf(sum) < INFINITY;
    if (only_squares_overflow) inverse_deviation_[channel] = 1 / deviation_in_double(input + channel, mean);

    // One value says nothing of the variance, and an overflow must not outlast the step that is skipped for
    // it.
    if (count_ < 2 || !(variance < INFINITY)) return;

    running_mean_[channel] += momentum_ * (mean - running_mean_[channel]);
    running_variance_[channel] += momentum_ * (variance * count_ / (count_ - 1) - running_variance_[channel]);
  }

 private:
  /// Slow, and for values beyond 1e16 or so.
  template <class T>
  TANDEM_HOST_DEVICE float deviation_in_double(const T* column, double mean) const {
    double sum = 0;
    for (int64_t row = 0; row < rows_; ++row) {
      const double offset = convert<float>(column[row * channels_]) - mean;
      sum += offset * offset;
    }
    return static_cast<float>(::sqrt(sum / count_));
  }

  float* mean_;
  float* inverse_deviation_;
  float* running_mean_;
  float* running_variance_;
  int64_t rows_, channels_;
  float count_, momentum_, epsilon_;
};

/// What is done to one channel, or to a vector of them.
template <class Value>
struct ChannelNorm {
  Value mean, inverse_deviation, weight, bias;

  TANDEM_HOST_DEVICE Value standardized(Value x) const { return (x - mean) * inverse_deviation; }

  TANDEM_HOST_DEVICE Value output(Value x, bool relu) const {
    const Value y = standardized(x) * weight + bias;
    return relu ? (y <= 0 ? Value{} : y) : y;
  }

  /// The gradient before the ReLU. Computing its mask again is cheaper than reading the output.
  TANDEM_HOST_DEVICE Value masked(Value grad, Value x, bool relu) const {
    return relu ? (output(x, false) <= 0 ? Value{} : grad) : grad;
  }

  /// The means are over the batch, of `grad` and of `grad * standardized(x)`. For fixed statistics they are
  /// 0.
  TANDEM_HOST_DEVICE Value input_gradient(Value grad, Value x, Value mean_grad, Value mean_product) const {
    return weight * inverse_deviation * (grad - mean_grad - standardized(x) * mean_product);
  }

  /// For GroupNorm. A group's channels differ in weight, so the means are of terms that include it.
  TANDEM_HOST_DEVICE Value group_input_gradient(Value grad, Value x, Value mean_slope,
                                                Value mean_product) const {
    return inverse_deviation * (weight * grad - mean_slope - standardized(x) * mean_product);
  }
};

/// All channels' parameters and statistics, as kernels take them.
struct ChannelNorms {
  const float* mean;
  const float* inverse_deviation;
  const float* weight;
  const float* bias;
  bool relu;

  explicit ChannelNorms(const BatchNorm& norm)
      : mean(norm.mean.data<float>()),
        inverse_deviation(norm.inverse_deviation.data<float>()),
        weight(norm.weight.data<float>()),
        bias(norm.bias.data<float>()),
        relu(norm.relu) {}
};

}  // namespace tandem::detail
