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

/// The root's slope at 0 is infinite, and is taken as 0.
Tensor root_of(const Tensor& x, double degree) {
  const Tensor is_zero = x == 0;
  const Tensor positive = where(is_zero, 1, x);
  return where(is_zero, 0, degree == 2 ? sqrt(positive) : pow(positive, 1 / degree));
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
  return root_of(variance_of("stddev", x, dims, options), 2).to(x.dtype());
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

  const Tensor norm = std::isinf(options.p)
                          ? amax(abs(x), dims, true)
                          : root_of(sum(pow(options.p == 2 ? x : abs(x), options.p), dims, true), options.p);
  return (x / clamp(norm, options.eps)).to(input.dtype());
}

}  // namespace tandem
