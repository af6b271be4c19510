#include "convert.h"

#include <algorithm>
#include <cstring>

#include <tandem/core/internal/functors.h>

namespace tandem::detail::cpu {
namespace {

/// The compiler vectorises loops over integers, but not over structs or bools.
template <class T>
using Bits = std::conditional_t<std::is_same_v<T, BFloat16>, uint16_t,
                                std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>>;

template <class To, class From>
Bits<To> convert_bits(Bits<From> bits) {
  if constexpr (std::is_same_v<From, bool>) {
    return std::bit_cast<Bits<To>>(convert<To>(bits));
  } else if constexpr (std::is_same_v<To, bool>) {
    return convert<bool>(std::bit_cast<From>(bits));
  } else {
    return std::bit_cast<Bits<To>>(convert<To>(std::bit_cast<From>(bits)));
  }
}

template <class To, class From>
void convert_run(void* out, int64_t out_stride, const void* in, int64_t in_stride, int64_t count) {
  auto* to = static_cast<Bits<To>*>(out);
  const auto* from = static_cast<const Bits<From>*>(in);

  if (out_stride == 1 && in_stride == 0) {
    std::fill_n(to, count, convert_bits<To, From>(*from));
  } else if (out_stride != 1 || in_stride != 1) {
    for (int64_t i = 0; i < count; ++i) {
      to[i * out_stride] = convert_bits<To, From>(from[i * in_stride]);
    }
  } else if constexpr (std::is_same_v<To, From>) {
    std::memmove(to, from, count * sizeof(To));
  } else {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) {
      to[i] = convert_bits<To, From>(from[i]);
    }
  }
}

}  // namespace

Converter converter(DType to, DType from) {
  Converter chosen = nullptr;
  with_type(
      to, [&]<class To>(To) { with_type(from, [&]<class From>(From) { chosen = convert_run<To, From>; }); });
  return chosen;
}

}  // namespace tandem::detail::cpu
