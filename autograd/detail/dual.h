#pragma once

#include <bit>

#include <tandem/core/detail/elements.h>

// Before -O3, GCC would leave a loop over the slopes as it is, and then not vectorise the one around it.
#ifdef __CUDACC__
#define TANDEM_UNROLL
#else
#define TANDEM_UNROLL _Pragma("GCC unroll 16")
#endif

namespace tandem::detail {

// Not <cmath>, which would take names such as `y1` and `gamma` from every program that includes Tandem.
namespace math {
#ifdef __CUDACC__
using ::cosf, ::erff, ::expf, ::fabsf, ::log1pf, ::logf, ::powf, ::sinf, ::sqrtf, ::tanhf;
#else

// glibc has vector forms of some functions, and only the loops here learn of them.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
#define TANDEM_VECTORISED gnu::simd("notinbranch")
#else
#define TANDEM_VECTORISED
#endif

[[gnu::const, TANDEM_VECTORISED]] float expf(float) noexcept __asm__("expf");
[[gnu::const, TANDEM_VECTORISED]] float logf(float) noexcept __asm__("logf");
[[gnu::const, TANDEM_VECTORISED]] float sinf(float) noexcept __asm__("sinf");
[[gnu::const, TANDEM_VECTORISED]] float cosf(float) noexcept __asm__("cosf");
[[gnu::const, TANDEM_VECTORISED]] float powf(float, float) noexcept __asm__("powf");
[[gnu::const]] float erff(float) noexcept __asm__("erff");
[[gnu::const]] float log1pf(float) noexcept __asm__("log1pf");
[[gnu::const]] float tanhf(float) noexcept __asm__("tanhf");

// clang-format off
inline float fabsf(float x) { return __builtin_fabsf(x); }
inline float sqrtf(float x) { return __builtin_sqrtf(x); }
// clang-format on
#endif
}  // namespace math

/// A dual number: a float, and its slopes with respect to `n` inputs. Arithmetic on these is forward-mode
/// differentiation.
template <int n>
struct Dual {
  float value;
  float slopes[n > 0 ? n : 1] = {};

  TANDEM_HOST_DEVICE Dual(float constant = 0) : value(constant) {}

  /// The chain rule, for a `result` with these slopes with respect to `a` and `b`.
  TANDEM_HOST_DEVICE static Dual chain(float result, Dual a, float by_a, Dual b = {}, float by_b = 0) {
    Dual y = result;
    TANDEM_UNROLL
    for (int i = 0; i < n; ++i) {
      y.slopes[i] = times(a.slopes[i], by_a) + times(b.slopes[i], by_b);
    }
    return y;
  }

  /// What has no influence has none even through an infinity: 1 / (1 + exp(-x)) is flat where exp overflows.
  TANDEM_HOST_DEVICE static float times(float a, float b) {
    const int keeps = -((a != 0) & (b != 0));  // A branch would keep the loop from being vectorised.
    return std::bit_cast<float>(std::bit_cast<int>(a * b) & keeps);
  }

  // clang-format off
  TANDEM_HOST_DEVICE friend Dual operator-(Dual x) { return chain(-x.value, x, -1); }
  TANDEM_HOST_DEVICE friend Dual operator+(Dual a, Dual b) { return chain(a.value + b.value, a, 1, b, 1); }
  TANDEM_HOST_DEVICE friend Dual operator-(Dual a, Dual b) { return chain(a.value - b.value, a, 1, b, -1); }
  TANDEM_HOST_DEVICE friend Dual operator*(Dual a, Dual b) { return chain(a.value * b.value, a, b.value, b, a.value); }

  TANDEM_HOST_DEVICE Dual& operator+=(Dual other) { return *this = *this + other; }
  TANDEM_HOST_DEVICE Dual& operator-=(Dual other) { return *this = *this - other; }
  TANDEM_HOST_DEVICE Dual& operator*=(Dual other) { return *this = *this * other; }
  TANDEM_HOST_DEVICE Dual& operator/=(Dual other) { return *this = *this / other; }

  TANDEM_HOST_DEVICE friend bool operator==(Dual a, Dual b) { return a.value == b.value; }
  TANDEM_HOST_DEVICE friend bool operator<(Dual a, Dual b)  { return a.value < b.value; }
  TANDEM_HOST_DEVICE friend bool operator<=(Dual a, Dual b) { return a.value <= b.value; }
  TANDEM_HOST_DEVICE friend bool operator>(Dual a, Dual b)  { return a.value > b.value; }
  TANDEM_HOST_DEVICE friend bool operator>=(Dual a, Dual b) { return a.value >= b.value; }

  TANDEM_HOST_DEVICE friend Dual abs(Dual x)   { return chain(math::fabsf(x.value), x, (x > 0) - (x < 0)); }
  TANDEM_HOST_DEVICE friend Dual relu(Dual x)  { return x <= 0 ? Dual(0) : x; }
  TANDEM_HOST_DEVICE friend Dual log(Dual x)   { return chain(math::logf(x.value), x, 1 / x.value); }
  TANDEM_HOST_DEVICE friend Dual log1p(Dual x) { return chain(math::log1pf(x.value), x, 1 / (1 + x.value)); }
  TANDEM_HOST_DEVICE friend Dual sin(Dual x)   { return chain(math::sinf(x.value), x, math::cosf(x.value)); }
  TANDEM_HOST_DEVICE friend Dual cos(Dual x)   { return chain(math::cosf(x.value), x, -math::sinf(x.value)); }
  // clang-format on

  TANDEM_HOST_DEVICE friend Dual operator/(Dual a, Dual b) {
    const float y = a.value / b.value;
    const float inverse = 1 / b.value;
    return chain(y, a, inverse, b, -y * inverse);
  }

  TANDEM_HOST_DEVICE friend Dual exp(Dual x) {
    const float y = math::expf(x.value);
    return chain(y, x, y);
  }

  TANDEM_HOST_DEVICE friend Dual sqrt(Dual x) {
    const float y = math::sqrtf(x.value);
    return chain(y, x, 0.5f / y);
  }

  TANDEM_HOST_DEVICE friend Dual tanh(Dual x) {
    const float y = math::tanhf(x.value);
    return chain(y, x, 1 - y * y);
  }

  TANDEM_HOST_DEVICE friend Dual sigmoid(Dual x) {
    const float y = 1 / (1 + math::expf(-x.value));
    return chain(y, x, y * (1 - y));
  }

  TANDEM_HOST_DEVICE friend Dual erf(Dual x) {
    constexpr float two_over_root_pi = 1.12837917f;
    return chain(math::erff(x.value), x, two_over_root_pi * math::expf(-x.value * x.value));
  }

  TANDEM_HOST_DEVICE friend Dual pow(Dual a, Dual b) {
    const float y = math::powf(a.value, b.value);
    const float by_base = times(b.value, math::powf(a.value, b.value - 1));
    return chain(y, a, by_base, b, a == 0 && b >= 0 ? 0 : y * math::logf(a.value));
  }

  /// As for tensors: NaN wins, and at a tie each side has half the slope.
  TANDEM_HOST_DEVICE friend Dual maximum(Dual a, Dual b) {
    if (a == b) return chain(a.value, a, 0.5f, b, 0.5f);
    return a > b ? a : b > a ? b : a + b;
  }

  TANDEM_HOST_DEVICE friend Dual minimum(Dual a, Dual b) { return -maximum(-a, -b); }
};

}  // namespace tandem::detail
