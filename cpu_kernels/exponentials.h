#pragma once

#include <tandem/core/internal/functors.h>

#include "simd.h"

// The pieces of a softmax.
namespace tandem::detail::cpu {

/// The work of an element that needs exp or log.
inline constexpr int64_t transcendental_work = 4;

/// Passes over NaN in `b`, which the sum of exponentials then meets.
inline Floats larger(Floats a, Floats b) {
  return b > a ? b : a;
}

template <class T>
float largest_of(const T* values, int64_t length) {
  Floats largest = splat(-INFINITY);

  for_each_vector(0, length, [&](int64_t i, auto count) {
    largest = larger(largest, first_lanes(load(values + i, count), count, -INFINITY));
  });
  return fold(largest, larger);
}

/// For exponents up to 0. The vector exp has a slow path for results that underflow, which these skip.
template <class Count>
[[gnu::always_inline]] inline Floats exp_or_zero(Floats all_lanes, Count count) {
  constexpr float underflow = -87;

  const Floats exponents = first_lanes(all_lanes, count, 0);
  const Ints vanishes = exponents < underflow;
  const Floats powers = apply(functors::Exp{}, vanishes ? Floats{} : exponents);
  return vanishes ? Floats{} : powers;
}

/// exp(logits - largest)
template <class T, class Count>
[[gnu::always_inline]] inline Floats shifted_exp(const T* logits, Count count, float largest) {
  return exp_or_zero(functors::from_largest(load(logits, count), largest), count);
}

}  // namespace tandem::detail::cpu
