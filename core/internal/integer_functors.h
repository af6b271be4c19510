#pragma once

#include <tandem/core/internal/functors.h>

// Division with a whole quotient, as in Python, and operations on bits.
namespace tandem::detail::functors {

template <class T>
struct Division {
  T quotient, remainder;
};

/// The quotient is rounded down, so the remainder has the sign of `b`.
template <class T>
TANDEM_HOST_DEVICE Division<T> floored(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    // Either might trap. The op reports a divisor of 0.
    if (b == 0) return {};
    if (std::is_signed_v<T> && b == T(-1)) return {Subtract{}(T{}, a), 0};

    const T rest = a % b;
    const bool is_above = rest != 0 && (rest > 0) != (b > 0);
    return {T(a / b - is_above), T(is_above ? rest + b : rest)};
  } else {
    // floor(a / b) would be one too large where the quotient rounds up to a whole number.
    const float rest = fmodf(a, b);
    const bool is_above = rest != 0 && (rest > 0) != (b > 0);
    return {b == 0 ? a / b : rintf((a - rest) / b - is_above), is_above ? rest + b : rest};
  }
}

/// Makes a functor of `Bits::of`, which takes only integers. The ops refuse floats.
template <class Bits>
struct OnBits : OfWholeNumbers {
  template <class T>
  TANDEM_HOST_DEVICE T operator()([[maybe_unused]] T a, [[maybe_unused]] T b) const {
    if constexpr (std::is_integral_v<T>) {
      return Bits::of(a, b);
    } else {
      return 0;
    }
  }
};

/// A shift by any other count, negative ones included, moves all bits out.
template <class T>
TANDEM_HOST_DEVICE bool is_within_bits(T count) {
  return wrapping(count) < 8 * sizeof(T);
}

// clang-format off
struct FloorDivide : OfWholeNumbers { template <class T> TANDEM_HOST_DEVICE T operator()(T a, T b) const { return floored(a, b).quotient; } };
struct Remainder   : OfWholeNumbers { template <class T> TANDEM_HOST_DEVICE T operator()(T a, T b) const { return floored(a, b).remainder; } };

struct BitAndOf     { template <class T> TANDEM_HOST_DEVICE static T of(T a, T b) { return a & b; } };
struct BitOrOf      { template <class T> TANDEM_HOST_DEVICE static T of(T a, T b) { return a | b; } };
struct BitXorOf     { template <class T> TANDEM_HOST_DEVICE static T of(T a, T b) { return a ^ b; } };
struct ShiftLeftOf  { template <class T> TANDEM_HOST_DEVICE static T of(T a, T b) { return is_within_bits(b) ? wrapping(a) << b : 0; } };
struct ShiftRightOf { template <class T> TANDEM_HOST_DEVICE static T of(T a, T b) { return is_within_bits(b) ? a >> b : -(a != 0 && !(a > 0)); } };
// clang-format on

using BitAnd = OnBits<BitAndOf>;
using BitOr = OnBits<BitOrOf>;
using BitXor = OnBits<BitXorOf>;
using ShiftLeft = OnBits<ShiftLeftOf>;
using ShiftRight = OnBits<ShiftRightOf>;

}  // namespace tandem::detail::functors
