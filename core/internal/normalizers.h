#pragma once

#include <tandem/core/internal/functors.h>

// What rows are divided by, in forms that hold for any finite values, once for both back ends.
namespace tandem::detail {

/// softmax = share * exp(logit - shift). One float, log(sum(exp)), would lose the sum beside a large logit.
struct alignas(8) Normalizer {
  float shift, share;

  /// Where one float is exact enough it is used, so that ordinary runs keep their bits from release to
  /// release.
  TANDEM_HOST_DEVICE static Normalizer of(float largest, float sum, float log_sum) {
    const bool fits = fabsf(largest) < 32;
    return {fits ? largest + log_sum : largest, fits ? 1 : 1 / sum};
  }
};

/// normalized = scale * (x - mean)
struct RowMoments {
  float mean, scale;
};

/// In a row that is nearly constant, the rounding of the mean would pass for its spread.
TANDEM_HOST_DEVICE bool is_nearly_constant(float mean, float variance) {
  return variance < 1e-8f * mean * mean;
}

/// Whether a row's plain mean and variance will do.
TANDEM_HOST_DEVICE bool are_ordinary(float mean, float variance) {
  return variance < INFINITY && !is_nearly_constant(mean, variance);
}

/// For the other rows. `mean_of(term)` is the mean of `term(x)` over the row.
template <class MeanOf>
TANDEM_HOST_DEVICE RowMoments careful_moments(float mean, float variance, float eps, bool centres,
                                              const MeanOf& mean_of) {
  const float shrink = variance < INFINITY ? 1 : 0x1p-80f;

  const auto measure_from = [&](float origin) {
    if (centres) mean = origin + mean_of([=](auto x) { return shrink * x - origin; });
    variance = mean_of([=](auto x) { return (shrink * x - mean) * (shrink * x - mean); });
  };

  if (shrink < 1) measure_from(0);
  if (is_nearly_constant(mean, variance)) measure_from(mean);

  return {mean / shrink, shrink / fmaxf(sqrtf(variance + shrink * shrink * eps), shrink * sqrtf(eps))};
}

/// Squares overflow from 2e19 on, so they are summed in smaller units too. Ranks add up their parts of both.
struct SumOfSquares {
  static constexpr float shrink = 0x1p-96f;

  float plain, shrunk;

  TANDEM_HOST_DEVICE SumOfSquares operator+(SumOfSquares other) const {
    return {plain + other.plain, shrunk + other.shrunk};
  }
};

/// Brings gradients to a norm of at most `max_norm`, with PyTorch's arithmetic unless that overflows.
class Clipping {
 public:
  TANDEM_HOST_DEVICE Clipping(SumOfSquares squares, float max_norm)
      : shrink_(squares.plain < INFINITY ? 1 : SumOfSquares::shrink),
        root_(sqrtf(shrink_ == 1 ? squares.plain : squares.shrunk)),
        factor_(max_norm / (root_ + shrink_ * 1e-6f)) {}

  TANDEM_HOST_DEVICE float norm() const { return root_ / shrink_; }
  TANDEM_HOST_DEVICE bool changes_nothing() const { return shrink_ * factor_ >= 1; }

  /// In two products, since the product of the factors may underflow.
  template <class Value>
  TANDEM_HOST_DEVICE Value operator()(Value gradient) const {
    return gradient * shrink_ * factor_;
  }

 private:
  float shrink_, root_, factor_;
};

}  // namespace tandem::detail
