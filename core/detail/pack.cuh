#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include <cuda_runtime.h>

#include <tandem/core/detail/elements.h>

// A few neighbouring elements, which one thread moves with one instruction. A GPU comes near its memory
// bandwidth only with accesses of 16 bytes.
namespace tandem::detail::cuda {

template <class T, int n>
struct alignas(std::min<size_t>(16, n * sizeof(T))) Pack {
  T elements[n];

  __device__ T& operator[](int i) { return elements[i]; }
  __device__ const T& operator[](int i) const { return elements[i]; }

  __device__ Pack& operator+=(const Pack& other) {
    for (int i = 0; i < n; ++i) {
      elements[i] += other[i];
    }
    return *this;
  }

  __device__ Pack operator*(T factor) const {
    Pack product;
    for (int i = 0; i < n; ++i) {
      product[i] = elements[i] * factor;
    }
    return product;
  }
};

/// Elements in 16 bytes. More than 8 would only cost registers.
template <class T>
inline constexpr int pack_size = std::min<int>(8, 16 / sizeof(T));

/// A built-in type of that many bytes.
template <size_t bytes>
using Word = std::conditional_t<
    bytes == 16, uint4,
    std::conditional_t<bytes == 8, uint2, std::conditional_t<bytes == 4, uint32_t, uint16_t>>>;

template <int n, class T>
__host__ __device__ bool is_aligned(const T* address) {
  return reinterpret_cast<uintptr_t>(address) % alignof(Pack<T, n>) == 0;
}

/// A whole, aligned pack.
template <int n, class T>
__device__ Pack<T, n> load(const T* first) {
  using Piece = Word<alignof(Pack<T, n>)>;

  Piece pieces[sizeof(Pack<T, n>) / sizeof(Piece)];
  for (int i = 0; i < sizeof(pieces) / sizeof(Piece); ++i) {
    pieces[i] = reinterpret_cast<const Piece*>(first)[i];
  }

  Pack<T, n> pack;
  memcpy(&pack, pieces, sizeof(pack));
  return pack;
}

/// To global memory. `__stwb` is a plain store, but one that the compiler cannot split into narrower ones.
template <int n, class T>
__device__ void store(T* first, const Pack<T, n>& pack) {
  using Piece = Word<alignof(Pack<T, n>)>;

  Piece pieces[sizeof(pack) / sizeof(Piece)];
  memcpy(pieces, &pack, sizeof(pack));

  for (int i = 0; i < sizeof(pieces) / sizeof(Piece); ++i) {
    __stwb(reinterpret_cast<Piece*>(first) + i, pieces[i]);
  }
}

/// Up to n of the `available` elements, however they lie: as one pack where that is possible, and otherwise
/// one by one. The rest of the pack is zero.
template <int n, class T>
__device__ Pack<T, n> load_some(const T* first, int64_t available, int64_t stride = 1) {
  if (available >= n && stride == 1 && is_aligned<n>(first)) return load<n>(first);

  Pack<T, n> pack = {};
  for (int i = 0; i < n; ++i) {
    if (i < available) pack[i] = first[i * stride];
  }
  return pack;
}

template <int n, class T>
__device__ void store_some(T* first, const Pack<T, n>& pack, int64_t available, int64_t stride = 1) {
  if (available >= n && stride == 1 && is_aligned<n>(first)) return store(first, pack);

  for (int i = 0; i < n; ++i) {
    if (i < available) first[i * stride] = pack[i];
  }
}

template <int n, class T>
__device__ Pack<T, n> repeated(T value) {
  Pack<T, n> pack;
  for (int i = 0; i < n; ++i) {
    pack[i] = value;
  }
  return pack;
}

template <class To, class From, int n>
__device__ Pack<To, n> convert_all(const Pack<From, n>& pack) {
  Pack<To, n> converted;
  for (int i = 0; i < n; ++i) {
    converted[i] = convert<To>(pack[i]);
  }
  return converted;
}

/// Rounds two floats into one word, `first` in its low half.
__device__ __forceinline__ uint32_t pack_bfloat16(float first, float second) {
  uint32_t word;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(second), "f"(first));
  return word;
}

/// Results in the type in which they are stored. Rounding to bfloat16 by hand takes longer than the memory
/// does; from sm_80 on, one instruction rounds two values to the same bits.
template <class T, int n>
__device__ Pack<T, n> rounded(const Pack<Compute<T>, n>& x) {
#if __CUDA_ARCH__ >= 800
  if constexpr (std::is_same_v<T, BFloat16>) {
    Pack<uint32_t, n / 2> pairs;
    for (int i = 0; i < n / 2; ++i) {
      pairs[i] = pack_bfloat16(x[2 * i], x[2 * i + 1]);
    }
    return std::bit_cast<Pack<T, n>>(pairs);
  } else
#endif
    return convert_all<T>(x);
}

}  // namespace tandem::detail::cuda
