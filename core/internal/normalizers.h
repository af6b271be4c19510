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

/// `mean_of(term)` is the mean of `term(x)` over a row. The variance has a pass of its own, since the mean of
/// squares would lose it beside a large mean.
template <class MeanOf>
TANDEM_HOST_DEVICE RowMoments row_moments(float eps, const MeanOf& mean_of) {
  float shrink = 1, mean = 0, variance = 0;

  const auto measure_from = [&](float origin) {
    mean = origin + mean_of([=](auto x) { return shrink * x - origin; });
    variance = mean_of([=](auto x) { return (shrink * x - mean) * (shrink * x - mean); });
  };
  measure_from(0);

  if (!(variance < INFINITY)) {
    shrink = 0x1p-80f;
    measure_from(0);
  }

  // In a row that is nearly constant, the rounding of the mean would pass for its spread.
  if (variance < 1e-8f * mean * mean) measure_from(mean);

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
