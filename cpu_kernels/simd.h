#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#ifdef __AVX__
#include <immintrin.h>
#endif

#include <tandem/core/dtype.h>

// glibc has vector forms of these functions, but announces them only under -ffast-math. Announced here, they
// let the compiler vectorise the scalar functors that we share with the GPU.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
extern "C" {
[[gnu::simd("notinbranch")]] float expf(float) noexcept;
[[gnu::simd("notinbranch")]] float logf(float) noexcept;
[[gnu::simd("notinbranch")]] float sinf(float) noexcept;
[[gnu::simd("notinbranch")]] float cosf(float) noexcept;
[[gnu::simd("notinbranch")]] float powf(float, float) noexcept;
#if __GLIBC_PREREQ(2, 35)
[[gnu::simd("notinbranch")]] float tanhf(float) noexcept;
[[gnu::simd("notinbranch")]] float log1pf(float) noexcept;
[[gnu::simd("notinbranch")]] float erff(float) noexcept;
#endif
}
#endif

// The machine's widest vector of floats. The ragged end of a row is a vector too, not a scalar loop: that is
// faster for short rows, and an element's result does not depend on where it lies.
namespace tandem::detail::cpu {

#if defined(__AVX512F__)
inline constexpr int lanes = 16;
#elif defined(__AVX__)
inline constexpr int lanes = 8;
#else
inline constexpr int lanes = 4;
#endif

using Floats [[gnu::vector_size(lanes * sizeof(float))]] = float;
using Ints [[gnu::vector_size(lanes * sizeof(int32_t))]] = int32_t;

/// A count of lanes is an int from 0 to `lanes`, or this, which needs no mask.
using AllLanes = std::integral_constant<int, lanes>;

inline Floats splat(float value) {
  return value - Floats{};  // unlike adding, this keeps -0 and so costs nothing
}

inline Ints lane_numbers() {
  Ints numbers;
  for (int lane = 0; lane < lanes; ++lane) {
    numbers[lane] = lane;
  }
  return numbers;
}

/// The first `count` lanes of `values`, then `filler`.
inline Floats first_lanes(Floats values, int count, float filler) {
  return lane_numbers() < count ? values : splat(filler);
}

inline Floats first_lanes(Floats values, AllLanes, float) {
  return values;
}

inline Floats load(const float* from, AllLanes = {}) {
  Floats values;
  std::memcpy(&values, from, sizeof values);
  return values;
}

/// Lanes past `count` are zero, and their memory is not touched.
inline Floats load(const float* from, int count) {
#if defined(__AVX512F__)
  return _mm512_maskz_loadu_ps((1U << count) - 1, from);
#elif defined(__AVX__)
  return _mm256_maskload_ps(from, __m256i(lane_numbers() < count));
#else
  return Floats{count > 0 ? from[0] : 0, count > 1 ? from[1] : 0, count > 2 ? from[2] : 0,
                count > 3 ? from[3] : 0};
#endif
}

inline void store(float* to, Floats values, AllLanes = {}) {
  // Not memcpy, which might write to anything and so would force every pointer to be read again.
  using Unaligned [[gnu::aligned(alignof(float))]] = Floats;
  *reinterpret_cast<Unaligned*>(to) = values;
}

inline void store(float* to, Floats values, int count) {
#if defined(__AVX512F__)
  _mm512_mask_storeu_ps(to, (1U << count) - 1, values);
#elif defined(__AVX__)
  _mm256_maskstore_ps(to, __m256i(lane_numbers() < count), values);
#else
  for (int lane = 0; lane < lanes; ++lane) {
    if (lane < count) to[lane] = values[lane];
  }
#endif
}

/// Calls a scalar `function(lane)` for all lanes, as vector instructions.
template <class Function>
[[gnu::always_inline]] inline void for_each_lane(Function function) {
#pragma omp simd simdlen(lanes)
  for (int lane = 0; lane < lanes; ++lane) {
    function(lane);
  }
}

/// A scalar functor applied to vectors.
template <class Functor, class... Vectors>
[[gnu::always_inline]] inline Floats apply(Functor functor, Vectors... inputs) {
  float results[lanes];
  for_each_lane([&](int lane) { results[lane] = functor(inputs[lane]...); });
  return load(results);
}

template <class Count = AllLanes>
Floats load(const BFloat16* from, Count count = {}) {
  using Halves [[gnu::vector_size(lanes * sizeof(BFloat16))]] = uint16_t;

  Halves halves = {};
  std::memcpy(&halves, from, count * sizeof(BFloat16));
  return Floats(__builtin_convertvector(halves, Ints) << 16);
}

template <class Count = AllLanes>
void store(BFloat16* to, Floats values, Count count = {}) {
  uint16_t halves[lanes];
  for_each_lane([&](int lane) { halves[lane] = BFloat16(values[lane]).bits; });
  std::memcpy(static_cast<void*>(to), halves, count * sizeof(BFloat16));
}

inline Floats rounded_to_bfloat16(Floats values) {
  using Words [[gnu::vector_size(sizeof(Floats))]] = uint32_t;

  const auto bits = Words(values);
  const Words nearest_even = (bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000;
  return values == values ? Floats(nearest_even) : values;  // NOLINT(misc-redundant-expression): NaN stays
}

/// Calls `function(position, count of lanes)` for each vector of [begin, end).
template <class Function>
[[gnu::always_inline]] inline void for_each_vector(int64_t begin, int64_t end, Function function) {
  int64_t position = begin;
  for (; position + lanes <= end; position += lanes) {
    function(position, AllLanes{});
  }
  if (position < end) function(position, static_cast<int>(end - position));
}

/// Calls `function(i)` with each i below `count` as a constant, so that arrays of vectors stay in registers.
template <int count, class Function>
[[gnu::always_inline]] inline void unrolled(Function function) {
  [&]<int... i>(std::integer_sequence<int, i...>) {
    (function(std::integral_constant<int, i>{}), ...);
  }
  (std::make_integer_sequence<int, count>{});
}

/// Combines all lanes, as a tree.
template <int distance = lanes / 2, class Combine>
[[gnu::always_inline]] inline float fold(Floats values, Combine combine) {
  if constexpr (distance == 0) {
    return values[0];
  } else {
    const Floats partners = [&]<int... lane>(std::integer_sequence<int, lane...>) {
      return __builtin_shufflevector(values, values, (lane ^ distance)...);
    }
    (std::make_integer_sequence<int, lanes>{});

    return fold<distance / 2>(combine(values, partners), combine);
  }
}

inline float sum_of_lanes(Floats values) {
  return fold(values, [](Floats a, Floats b) { return a + b; });
}

/// Rows between asking for a row and using it: enough to cover the latency of main memory.
inline constexpr int64_t prefetch_distance = 16;

/// Where a prefetch brings its line. The second cache can wait for many more lines at once, which the rows of
/// several arrays need.
enum class Cache { second = 2, first = 3 };

/// Asks for the start of a row; the hardware follows a longer one by itself. GCC drops the calls of a
/// function that only prefetches, so this and any wrapper of it must be inlined.
template <Cache cache = Cache::second>
[[gnu::always_inline]] inline void prefetch_row(const float* row, int64_t width) {
  constexpr int64_t line = 16;
  constexpr int locality = static_cast<int>(cache);

  if (width >= 8 * line) {
    for (int i = 0; i < 8; ++i) {
      __builtin_prefetch(row + i * line, 0, locality);
    }
  } else if (width >= 4 * line) {
    for (int i = 0; i < 4; ++i) {
      __builtin_prefetch(row + i * line, 0, locality);
    }
  } else {
    __builtin_prefetch(row, 0, locality);
    __builtin_prefetch(row + width / 2, 0, locality);
  }
}

}  // namespace tandem::detail::cpu
