#pragma once

#include <cmath>

#include <tandem/core/detail/elements.h>

// The arithmetic of every elementwise op, once, for both back ends.
namespace tandem::detail::functors {

/// What a functor takes and gives. A GPU has one kernel for each signature and dtype.
template <int Inputs, bool TakesIntegers = false, bool GivesBool = false, int Masks = 0>
struct Signature {
  using Base = Signature;

  static constexpr int inputs = Inputs;
  static constexpr bool takes_integers = TakesIntegers;
  static constexpr bool gives_bool = GivesBool;
  static constexpr int masks = Masks;  ///< So many of the first inputs are boolean, and arrive as 0 or 1.
};

using OfFloat = Signature<1>;
using OfFloats = Signature<2>;
using OfNumbers = Signature<2, true>;
using Comparison = Signature<2, true, true>;
using Selection = Signature<3, true, false, 1>;
using OfThreeNumbers = Signature<3, true>;

/// As OfNumbers, but in kernels of their own: division would cost those of `add` their registers.
struct OfWholeNumbers : OfNumbers {
  using Base = OfWholeNumbers;
};

// clang-format off
struct Neg     : OfFloat { TANDEM_HOST_DEVICE float operator()(float x) const { return -x; } };
struct Abs     : OfFloat { TANDEM_HOST_DEVICE float operator()(float x) const { return fabsf(x); } };
struct Sign    : OfFloat { TANDEM_HOST_DEVICE float operator()(float x) const { return x > 0 ? 1.f : x < 0 ? -1.f : 0.f; } };
struct Exp     : OfFloat { TANDEM_HOST_DEVICE float operator()(float x) const { return expf(x); } };
struct Log     : OfFloat { TANDEM_HOST_DEVICE float operator()(float x) const { return logf(x); } };
struct Sqrt    : OfFloat { TANDEM_HOST_DEVICE float operator()(float x) const { return sqrtf(x); } };
struct Sin     : OfFloat { TANDEM_HOST_DEVICE float operator()(float x) const { return sinf(x); } };
struct Cos     : OfFloat { TANDEM_HOST_DEVICE float operator()(float x) const { return cosf(x); } };
struct Tanh    : OfFloat { TANDEM_HOST_DEVICE float operator()(float x) const { return tanhf(x); } };
struct Sigmoid : OfFloat { TANDEM_HOST_DEVICE float operator()(float x) const { return 1 / (1 + expf(-x)); } };
struct Relu    : OfFloat { TANDEM_HOST_DEVICE float operator()(float x) const { return x <= 0 ? 0.f : x; } };
struct Rsqrt   : OfFloat { TANDEM_HOST_DEVICE float operator()(float x) const { return 1 / sqrtf(x); } };
struct Log1p   : OfFloat { TANDEM_HOST_DEVICE float operator()(float x) const { return log1pf(x); } };
struct Erf     : OfFloat { TANDEM_HOST_DEVICE float operator()(float x) const { return erff(x); } };
struct Floor   : OfFloat { TANDEM_HOST_DEVICE float operator()(float x) const { return floorf(x); } };
struct Ceil    : OfFloat { TANDEM_HOST_DEVICE float operator()(float x) const { return ceilf(x); } };
struct Round   : OfFloat { TANDEM_HOST_DEVICE float operator()(float x) const { return rintf(x); } };
struct Trunc   : OfFloat { TANDEM_HOST_DEVICE float operator()(float x) const { return truncf(x); } };
// clang-format on

/// log(1 + exp(x)), without overflow.
struct Softplus : OfFloat {
  TANDEM_HOST_DEVICE float operator()(float x) const { return Relu{}(x) + log1pf(expf(-fabsf(x))); }
};

/// weight * x, where a weight of 0 outweighs an infinite x.
TANDEM_HOST_DEVICE float weighted(float weight, float x) {
  return weight * (weight == 0 ? 0.f : x);
}

/// A logit's exponent in a softmax, for floats or vectors. One that is infinite gets all the weight.
template <class Value>
TANDEM_HOST_DEVICE Value from_largest(Value logit, float largest) {
  return logit == INFINITY ? Value{} : logit - largest;
}

/// The standard normal distribution at one point.
struct Normal {
  float density;
  float below;  ///< The chance of a smaller number.

  /// Formula 26.2.17 of Abramowitz and Stegun, good to 8e-8. Unlike erf, it shares the density's exp.
  TANDEM_HOST_DEVICE explicit Normal(float x) {
    constexpr float farthest = 12;  // Beyond this both are 0 in effect, and the CPU's exp turns slow.
    const bool is_far = fabsf(x) > farthest;
    const float distance = is_far ? farthest : fabsf(x);
    const float height = 0.39894228f * expf(-0.5f * distance * distance);
    density = is_far ? 0 : height;

    const float t = 1 / (1 + 0.2316419f * distance);
    const float tail =
        density * t *
        (0.31938153f + t * (-0.356563782f + t * (1.781477937f + t * (-1.821255978f + t * 1.330274429f))));
    below = x < 0 ? tail : 1 - tail;
  }
};

struct Gelu : OfFloat {
  TANDEM_HOST_DEVICE float operator()(float x) const { return weighted(Normal(x).below, x); }
};

struct Silu : OfFloat {
  TANDEM_HOST_DEVICE float operator()(float x) const { return weighted(Sigmoid{}(x), x); }
};

/// x (1 + tanh(u)) / 2 is x sigmoid(2 u), which is cheaper and does not cancel.
struct GeluTanh : OfFloat {
  static constexpr float linear = 1.59576912f;  // 2 sqrt(2 / pi)
  static constexpr float cubic = linear * 0.044715f;

  TANDEM_HOST_DEVICE static float gate(float x) { return Sigmoid{}(x * (linear + cubic * x * x)); }
  TANDEM_HOST_DEVICE float operator()(float x) const { return weighted(gate(x), x); }
};

struct LeakyRelu : OfFloats {
  TANDEM_HOST_DEVICE float operator()(float x, float slope) const { return x > 0 ? x : weighted(slope, x); }
};

/// Integers are computed unsigned, so that overflow wraps and is not undefined.
template <class T>
TANDEM_HOST_DEVICE auto wrapping(T value) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<std::make_unsigned_t<T>>(value);
  } else {
    return value;
  }
}

template <class T>
TANDEM_HOST_DEVICE bool is_nan(T value) {
  return value != value;  // NOLINT(misc-redundant-expression)
}

struct Add : OfNumbers {
  template <class T>
  TANDEM_HOST_DEVICE T operator()(T a, T b) const {
    return wrapping(a) + wrapping(b);
  }
};

struct Subtract : OfNumbers {
  template <class T>
  TANDEM_HOST_DEVICE T operator()(T a, T b) const {
    return wrapping(a) - wrapping(b);
  }
};

struct Multiply : OfNumbers {
  template <class T>
  TANDEM_HOST_DEVICE T operator()(T a, T b) const {
    return wrapping(a) * wrapping(b);
  }
};

/// NaN in either input gives NaN.
struct Maximum : OfNumbers {
  template <class T>
  TANDEM_HOST_DEVICE T operator()(T a, T b) const {
    return a < b || is_nan(b) ? b : a;
  }
};

struct Minimum : OfNumbers {
  template <class T>
  TANDEM_HOST_DEVICE T operator()(T a, T b) const {
    return a > b || is_nan(b) ? b : a;
  }
};

struct Clamp : OfThreeNumbers {
  template <class T>
  TANDEM_HOST_DEVICE T operator()(T x, T low, T high) const {
    return Minimum{}(Maximum{}(x, low), high);
  }
};

struct MultiplyAdd : OfThreeNumbers {
  template <class T>
  TANDEM_HOST_DEVICE T operator()(T a, T b, T c) const {
    return Add{}(Multiply{}(a, b), c);
  }
};

struct Divide : OfFloats {
  TANDEM_HOST_DEVICE float operator()(float a, float b) const { return a / b; }
};

struct Power : OfFloats {
  TANDEM_HOST_DEVICE float operator()(float a, float b) const { return powf(a, b); }
};

struct ReluBackward : OfFloats {
  TANDEM_HOST_DEVICE float operator()(float grad, float y) const { return y <= 0 ? 0.f : grad; }
};

struct TanhBackward : OfFloats {
  TANDEM_HOST_DEVICE float operator()(float grad, float y) const { return grad * (1 - y * y); }
};

struct SigmoidBackward : OfFloats {
  TANDEM_HOST_DEVICE float operator()(float grad, float y) const { return grad * y * (1 - y); }
};

struct GeluBackward : OfFloats {
  TANDEM_HOST_DEVICE float operator()(float grad, float x) const {
    const Normal normal(x);
    return grad * (normal.below + weighted(normal.density, x));
  }
};

struct SiluBackward : OfFloats {
  TANDEM_HOST_DEVICE float operator()(float grad, float x) const {
    const float gate = Sigmoid{}(x);
    return grad * (gate + weighted(gate * (1 - gate), x));
  }
};

struct GeluTanhBackward : OfFloats {
  TANDEM_HOST_DEVICE float operator()(float grad, float x) const {
    const float gate = GeluTanh::gate(x);
    return grad * (gate + weighted(gate * (1 - gate), x * (GeluTanh::linear + 3 * GeluTanh::cubic * x * x)));
  }
};

struct LeakyReluBackward : OfThreeNumbers {
  template <class T>
  TANDEM_HOST_DEVICE T operator()(T grad, T x, T slope) const {
    return x > 0 ? grad : Multiply{}(grad, slope);
  }
};

// clang-format off
struct Equal     : Comparison { template <class T> TANDEM_HOST_DEVICE bool operator()(T a, T b) const { return a == b; } };
struct NotEqual  : Comparison { template <class T> TANDEM_HOST_DEVICE bool operator()(T a, T b) const { return a != b; } };
struct Less      : Comparison { template <class T> TANDEM_HOST_DEVICE bool operator()(T a, T b) const { return a < b; } };
struct LessEqual : Comparison { template <class T> TANDEM_HOST_DEVICE bool operator()(T a, T b) const { return a <= b; } };
// clang-format on

struct Where : Selection {
  template <class T>
  TANDEM_HOST_DEVICE T operator()(T condition, T a, T b) const {
    return condition != 0 ? a : b;
  }
};

struct SquaredError {
  TANDEM_HOST_DEVICE float operator()(float x, float target) const { return (x - target) * (x - target); }
  TANDEM_HOST_DEVICE float slope(float x, float target) const { return 2 * (x - target); }
};

/// Binary cross-entropy of a logit. Subtracting before adding keeps the small loss of a confident answer.
struct LogisticLoss {
  TANDEM_HOST_DEVICE float operator()(float x, float target) const {
    return weighted(x > 0 ? 1 - target : -target, x) + log1pf(expf(-fabsf(x)));
  }
  TANDEM_HOST_DEVICE float slope(float x, float target) const { return Sigmoid{}(x)-target; }
};

}  // namespace tandem::detail::functors
