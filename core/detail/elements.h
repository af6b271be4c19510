#pragma once

#include <cstdint>
#include <type_traits>

#include <tandem/core/dtype.h>

/// Marks a function that runs on the CPU and, if nvcc compiles it, on a GPU too.
#ifdef __CUDACC__
#define TANDEM_HOST_DEVICE __host__ __device__ __forceinline__
#else
#define TANDEM_HOST_DEVICE [[gnu::always_inline]] inline
#endif

// Element types, for host and device code. Nothing in `detail` is public API.
namespace tandem::detail {

/// The type in which elements of T are computed.
template <class T>
using Compute = std::conditional_t<std::is_same_v<T, BFloat16>, float, T>;

template <class To, class From>
TANDEM_HOST_DEVICE To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (std::is_same_v<To, uint8_t>) {
    return static_cast<To>(static_cast<int64_t>(static_cast<Compute<From>>(value)));  // wraps, as in PyTorch
  } else {
    return static_cast<To>(static_cast<Compute<To>>(static_cast<Compute<From>>(value)));
  }
}

/// Calls `function(T{})`.
template <class Function>
constexpr void with_floating_type(DType dtype, Function&& function) {
  dtype == DType::bfloat16 ? function(BFloat16{}) : function(float{});
}

template <class Function>
constexpr void with_type(DType dtype, Function&& function) {
  switch (dtype) {
    case DType::float32: return function(float{});
    case DType::bfloat16: return function(BFloat16{});
    case DType::int64: return function(int64_t{});
    case DType::int32: return function(int32_t{});
    case DType::uint8: return function(uint8_t{});
    case DType::boolean: return function(bool{});
  }
}

/// Like `with_type`, for kernels to which a boolean is just a byte.
template <class Function>
constexpr void with_number_type(DType dtype, Function&& function) {
  with_type(dtype, [&]<class T>(T) { function(std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>{}); });
}

}  // namespace tandem::detail
