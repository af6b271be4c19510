#pragma once

#include <bit>
#include <limits>

#include <tandem/core/internal/functors.h>

// The arithmetic of every reduction, once, for both back ends. A reducer says how elements become partial
// results, how two of those combine, in any order, and what is stored in the end.
namespace tandem::detail::reducers {

template <class T>
struct Sum {
  static constexpr bool exact = std::is_integral_v<T>;

  using Partial = std::conditional_t<exact, uint64_t, float>;  // Unsigned, so that overflow wraps.
  using Out = std::conditional_t<exact, int64_t, T>;

  float scale;

  TANDEM_HOST_DEVICE static Partial nothing() { return 0; }
  TANDEM_HOST_DEVICE static Partial of(T element, int64_t) { return convert<Partial>(element); }
  TANDEM_HOST_DEVICE static Partial combine(Partial a, Partial b) { return a + b; }
  TANDEM_HOST_DEVICE Out finish(Partial sum) const {
    return exact ? convert<Out>(sum) : convert<Out>(scale * sum);
  }
};

/// An integer that orders like the value, with NaN above all. Without branches, its maximum vectorises.
template <class T>
TANDEM_HOST_DEVICE auto rank_of(T value) {
  if constexpr (std::is_integral_v<T>) {
    return +value;
  } else {
    const auto bits = std::bit_cast<int32_t>(static_cast<float>(value));
    const int32_t magnitude = bits & INT32_MAX;
    constexpr int32_t infinity = 0x7f800000;

    const int32_t sign = bits >> 31;
    const int32_t all_ones_if_nan = (infinity - magnitude) >> 31;

    return (((magnitude ^ sign) - sign) & ~all_ones_if_nan) | (INT32_MAX & all_ones_if_nan);
  }
}

/// The first of equal maxima wins, and NaN is the largest value.
template <class T>
struct ArgMax {
  using Out = int64_t;

  struct Partial {
    decltype(rank_of(T{})) rank;
    int64_t index;
  };

  TANDEM_HOST_DEVICE static Partial nothing() {
    return {std::numeric_limits<decltype(Partial::rank)>::min(), INT64_MAX};
  }
  TANDEM_HOST_DEVICE static Partial of(T element, int64_t index) { return {rank_of(element), index}; }
  TANDEM_HOST_DEVICE Out finish(Partial best) const { return best.index; }

  TANDEM_HOST_DEVICE static Partial combine(Partial a, Partial b) {
    return b.rank > a.rank || (b.rank == a.rank && b.index < a.index) ? b : a;
  }
};

template <class T, class Pick>
struct Extremum {
  using Partial = Compute<T>;
  using Out = T;

  TANDEM_HOST_DEVICE static Partial nothing() {
    using Limits = std::numeric_limits<Partial>;
    constexpr Partial lowest = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
    constexpr Partial highest = Limits::has_infinity ? Limits::infinity() : Limits::max();
    return std::is_same_v<Pick, functors::Maximum> ? lowest : highest;
  }

  TANDEM_HOST_DEVICE static Partial of(T element, int64_t) { return convert<Partial>(element); }
  TANDEM_HOST_DEVICE static Partial combine(Partial a, Partial b) { return Pick{}(a, b); }
  TANDEM_HOST_DEVICE Out finish(Partial best) const { return convert<T>(best); }
};

/// An element's place in a stable sort. No two of a column are equal.
template <class T>
struct SortKey {
  decltype(rank_of(T{})) rank;
  int32_t position;

  TANDEM_HOST_DEVICE static SortKey of(T element, int64_t position, bool descending) {
    return {descending ? ~rank_of(element) : rank_of(element), static_cast<int32_t>(position)};
  }

  TANDEM_HOST_DEVICE bool operator<(const SortKey& other) const {
    return rank < other.rank || (rank == other.rank && position < other.position);
  }
};

}  // namespace tandem::detail::reducers
