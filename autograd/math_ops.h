#pragma once

#include <optional>

#include <tandem/autograd/ops.h>

// More elementwise ops and reductions, by the rules of those in ops.h.
namespace tandem {

/// Either bound may be left out, as in `clamp(x, {}, 1)`. At a bound, the gradient goes to `x`.
Tensor clamp(const Tensor& x, std::optional<Operand> min, std::optional<Operand> max = {});

Tensor silu(const Tensor& x);
Tensor leaky_relu(const Tensor& x, double negative_slope = 0.01);
Tensor gelu_tanh(const Tensor& x);  ///< GELU's approximation, as in GPT-2.
Tensor rsqrt(const Tensor& x);
Tensor log1p(const Tensor& x);
Tensor erf(const Tensor& x);

// These keep the dtype, and their gradient is 0.

Tensor floor(const Tensor& x);
Tensor ceil(const Tensor& x);
Tensor round(const Tensor& x);  ///< A half goes to the even neighbour.
Tensor trunc(const Tensor& x);

Tensor isnan(const Tensor& x);
Tensor isfinite(const Tensor& x);

// Python's // and %: the quotient is rounded down, and the remainder has the divisor's sign. An integer
// divisor of 0 is an error like a bad id.

Tensor floor_divide(const Tensor& a, Operand b);
Tensor operator%(Operand a, Operand b);

// On the bits of integers, as is ~. All but the shifts take booleans too.

Tensor operator&(Operand a, Operand b);
Tensor operator|(Operand a, Operand b);
Tensor operator^(Operand a, Operand b);
Tensor operator<<(Operand a, Operand b);
Tensor operator>>(Operand a, Operand b);

// As for `amax` and `argmax`, NaN wins.

Tensor amin(const Tensor& x, const Shape& dims = {}, bool keepdim = false);
Tensor argmin(const Tensor& x, std::optional<int64_t> dim = {}, bool keepdim = false);

Tensor any(const Tensor& x, const Shape& dims = {}, bool keepdim = false);
Tensor all(const Tensor& x, const Shape& dims = {}, bool keepdim = false);

struct VarianceOptions {
  double correction = 1;  ///< The sum of squares is divided by the count less this.
  bool keepdim = false;
};

Tensor var(const Tensor& x, const Shape& dims = {}, const VarianceOptions& options = {});

/// PyTorch's `std`, a name that C++ has taken. Where it is 0, so is its gradient.
Tensor stddev(const Tensor& x, const Shape& dims = {}, const VarianceOptions& options = {});

Tensor logsumexp(const Tensor& x, const Shape& dims = {}, bool keepdim = false);

struct NormalizeOptions {
  double p = 2;
  int64_t dim = 1;
  double eps = 1e-12;
};

/// x / max(its p-norm along `dim`, eps). A row of zeros stays zero, and has a finite gradient.
Tensor normalize(const Tensor& x, const NormalizeOptions& options = {});

/// Integers and booleans sum to int64.
Tensor cumsum(const Tensor& x, int64_t dim);

struct Sorted {
  Tensor values;
  Tensor indices;  ///< int64
};

// Both are stable, so equal values keep their order. NaN is the largest value.

Sorted sort(const Tensor& x, int64_t dim = -1, bool descending = false);
Sorted topk(const Tensor& x, int64_t k, int64_t dim = -1, bool largest = true);

}  // namespace tandem
