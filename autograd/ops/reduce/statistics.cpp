// Reductions that are made of others. They compute in float32, and round once.

#include <cmath>

#include <tandem/autograd/internal/compute.h>
#include <tandem/autograd/internal/reduced_dims.h>
#include <tandem/autograd/math_ops.h>

namespace tandem {

using namespace detail;

namespace {

Tensor widened(const char* op, const Tensor& x) {
  check_floating(op, "input", x);
  return x.to(DType::float32);
}

/// For x that is not negative. The slope at 0, which is infinite for a root, is taken as 0.
Tensor power_of(const Tensor& x, double exponent) {
  const Tensor is_zero = x == 0;
  const Tensor positive = where(is_zero, 1, x);
  return where(is_zero, 0, exponent == 0.5 ? sqrt(positive) : pow(positive, exponent));
}

Tensor norm_of(const Tensor& x, const Shape& dims, double p) {
  if (std::isinf(p)) return amax(abs(x), dims, /*keepdim=*/true);
  return power_of(sum(p == 2 ? x * x : power_of(abs(x), p), dims, /*keepdim=*/true), 1 / p);
}

Tensor variance_of(const char* op, const Tensor& input, const Shape& dims, const VarianceOptions& options) {
  const Tensor x = widened(op, input);
  const Shape reduced = reduced_dims(op, x, dims);

  // The deviations sum to 0, so no gradient would come through the mean.
  const Tensor deviations = x - mean(x.detach(), reduced, /*keepdim=*/true);
  return sum(deviations * deviations, reduced, options.keepdim) /
         std::max(0.0, count_along(x, reduced) - options.correction);
}

}  // namespace

Tensor var(const Tensor& x, const Shape& dims, const VarianceOptions& options) {
  return variance_of("var", x, dims, options).to(x.dtype());
}

Tensor stddev(const Tensor& x, const Shape& dims, const VarianceOptions& options) {
  return power_of(variance_of("stddev", x, dims, options), 0.5).to(x.dtype());
}

Tensor logsumexp(const Tensor& input, const Shape& dims, bool keepdim) {
  const Tensor x = widened("logsumexp", input);
  const Shape reduced = reduced_dims("logsumexp", x, dims);

  const Tensor largest = x.numel() > 0 ? amax(x.detach(), reduced, true) : sum(x.detach(), reduced, true);
  const Tensor shift = where(isfinite(largest), largest, 0);

  const Tensor logs = log(sum(exp(x - shift), reduced, keepdim));
  return (logs + shift.reshape(logs.shape())).to(input.dtype());
}

Tensor normalize(const Tensor& input, const NormalizeOptions& options) {
  const Tensor x = widened("normalize", input);
  const Shape dims = reduced_dims("normalize", x, {options.dim});
  if (!(options.p > 0 && options.eps > 0))
    fail("normalize: p and eps must be positive, but are ", options.p, " and ", options.eps);
  if (x.numel() == 0) return input.clone();

  return (x / clamp(norm_of(x, dims, options.p), options.eps)).to(input.dtype());
}

}  // namespace tandem
