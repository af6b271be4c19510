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

/// The first of equal maxima wins, and NaN is the largest value.
template <class T>
struct ArgMax {
  using Out = int64_t;

  struct Partial {
    int64_t rank, index;
  };

  TANDEM_HOST_DEVICE static Partial nothing() { return {INT64_MIN, INT64_MAX}; }
  TANDEM_HOST_DEVICE static Partial of(T element, int64_t index) { return {rank_of(element), index}; }
  TANDEM_HOST_DEVICE Out finish(Partial best) const { return best.index; }

  TANDEM_HOST_DEVICE static Partial combine(Partial a, Partial b) {
    const bool b_wins = (b.rank > a.rank) | ((b.rank == a.rank) & (b.index < a.index));
    return {b_wins ? b.rank : a.rank, b_wins ? b.index : a.index};
  }

  /// An integer that orders like the element.
  TANDEM_HOST_DEVICE static int64_t rank_of(T element) {
    if constexpr (std::is_integral_v<T>) {
      return element;
    } else {
      constexpr int32_t infinity = 0x7f800000;
      const auto bits = std::bit_cast<int32_t>(convert<float>(element));
      const int32_t magnitude = bits & INT32_MAX;
      return magnitude > infinity ? INT32_MAX : bits < 0 ? -magnitude : magnitude;
    }
  }
};

template <class T>
struct Max {
  using Partial = Compute<T>;
  using Out = T;

  TANDEM_HOST_DEVICE static Partial nothing() {
    using Limits = std::numeric_limits<Partial>;
    return Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  }

  TANDEM_HOST_DEVICE static Partial of(T element, int64_t) { return convert<Partial>(element); }
  TANDEM_HOST_DEVICE static Partial combine(Partial a, Partial b) { return functors::Maximum{}(a, b); }
  TANDEM_HOST_DEVICE Out finish(Partial largest) const { return convert<T>(largest); }
};

}  // namespace tandem::detail::reducers
