#pragma once

#include <numeric>

#include "parallel.h"
#include "simd.h"

// Long sums that stay accurate: a few terms at a time in float, and those subtotals in double.
namespace tandem::detail::cpu {

/// How many terms one float accumulator takes.
inline constexpr int64_t terms_per_subtotal = 64;

/// The sum over [begin, end) of `terms(position, count of lanes)`, which gives a vector.
template <class Terms>
double serial_sum(int64_t begin, int64_t end, const Terms& terms) {
  constexpr int64_t block = terms_per_subtotal * lanes;
  double total = 0;

  for (int64_t first = begin; first < end; first += block) {
    Floats subtotal = {};
    for_each_vector(first, std::min(end, first + block),
                    [&](int64_t i, auto count) { subtotal += first_lanes(terms(i, count), count, 0); });
    total += sum_of_lanes(subtotal);
  }
  return total;
}

/// The same over [0, count), threaded. The segments depend on `count` alone, so any number of threads gives
/// the same bits.
template <class Terms>
double parallel_sum(int64_t count, int64_t term_work, const Terms& terms) {
  constexpr int64_t most_segments = 128;
  constexpr int64_t granule = 8192;
  if (count <= granule) return serial_sum(0, count, terms);

  const int64_t length = divide_up(count, most_segments * granule) * granule;
  const int64_t segments = divide_up(count, length);
  double totals[most_segments];

  parallel_for(segments, length * term_work, [&](int64_t begin, int64_t end) {
    for (int64_t segment = begin; segment < end; ++segment) {
      totals[segment] = serial_sum(segment * length, std::min(count, (segment + 1) * length), terms);
    }
  });
  return std::accumulate(totals, totals + segments, 0.0);
}

/// Sums one strip of columns, `vectors` wide, in registers.
template <int vectors, class Out, class Count, class VisitRow>
[[gnu::always_inline]] inline void sum_strip(Out* out, int64_t column, Count count, int64_t rows, float scale,
                                             const VisitRow& visit_row) {
  Floats sums[vectors];

  const auto sum_block = [&](int64_t begin, int64_t end) {
    unrolled<vectors>([&](auto v) { sums[v] = Floats{}; });
    for (int64_t row = begin; row < end; ++row) {
      visit_row(row, [&](const auto* values, float weight) {
        unrolled<vectors>([&](auto v) { sums[v] += weight * load(values + column + v * lanes, count); });
      });
    }
  };

  if (rows <= terms_per_subtotal) {
    sum_block(0, rows);
  } else {
    double totals[vectors][lanes] = {};

    for (int64_t first = 0; first < rows; first += terms_per_subtotal) {
      sum_block(first, std::min(rows, first + terms_per_subtotal));
      unrolled<vectors>([&](auto v) {
        const Floats subtotal = sums[v];
        for_each_lane([&](int lane) { totals[v][lane] += subtotal[lane]; });
      });
    }
    const auto narrow = [](double total) { return static_cast<float>(total); };
    unrolled<vectors>([&](auto v) { sums[v] = apply(narrow, totals[v]); });
  }

  unrolled<vectors>([&](auto v) { store(out + column + v * lanes, scale * sums[v], count); });
}

/// out[0, width) = scale * a weighted sum of rows. `visit_row(i, add)` calls `add(values, weight)` for row i,
/// or does not, to leave it out. Each pass over the rows takes a strip of up to `widest` vectors.
template <int widest = 4, class Out, class VisitRow>
[[gnu::flatten, gnu::always_inline]] inline void sum_rows(Out* out, int64_t width, int64_t rows, float scale,
                                                          const VisitRow& visit_row) {
  constexpr int wide = 4;

  int64_t column = 0;
  if constexpr (widest > wide) {
    for (; column + widest * lanes <= width; column += widest * lanes) {
      sum_strip<widest>(out, column, AllLanes{}, rows, scale, visit_row);
    }
  }
  for (; column + wide * lanes <= width; column += wide * lanes) {
    sum_strip<wide>(out, column, AllLanes{}, rows, scale, visit_row);
  }
  for_each_vector(column, width, [&](int64_t first, auto count) {
    sum_strip<1>(out, first, count, rows, scale, visit_row);
  });
}

}  // namespace tandem::detail::cpu
