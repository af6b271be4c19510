#pragma once

#include <tandem/core/factories.h>
#include <tandem/core/internal/batch_norm.h>

#include "../summation.h"

// How BatchNorm and GroupNorm walk a matrix [rows, channels].
namespace tandem::detail::cpu {

struct ChannelRows {
  int64_t count, channels;

  explicit ChannelRows(const BatchNorm& norm) : count(norm.rows()), channels(norm.channels()) {}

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
void sum_channels(ChannelRows rows, const SumStrip& sum_strip, const Finish& finish) {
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

}  // namespace tandem::detail::cpu
