// The losses that compare element with element.

#include <tandem/autograd/internal/anomalies.h>
#include <tandem/autograd/internal/compute.h>
#include <tandem/autograd/record.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/fail.h>
#include <tandem/nn/internal/losses.h>

namespace tandem {

using namespace autograd;
using namespace detail;

namespace {

void check_pointwise(const char* op, const Tensor& input, const Tensor& target) {
  check_floating(op, "input", input);
  check_floating(op, "target", target);
  check_same_device(op, input, target);

  if (input.shape() != target.shape())
    fail(op, ": input ", input.shape(), " and target ", target.shape(), " differ in shape");
}

/// The part of `target` that an `expand` repeats, such as one row of labels for a whole batch.
Tensor repeated_part(Tensor target) {
  while (target.dim() > 0 && target.numel() > 0 && target.stride(0) == 0) {
    target = target[0];
  }
  return target;
}

/// The sum or mean of a pointwise loss: one kernel forward, and one backward.
Tensor reduced_loss(const char* op, PointwiseLoss loss, const Tensor& input, const Tensor& target,
                    Reduction reduction) {
  const float scale = share_in(reduction, input);
  const Tensor x = input.contiguous();
  const Tensor t = (target.requires_grad() ? target : repeated_part(target)).to(DType::float32).contiguous();

  const Tensor total = empty({}, t.options());
  backend(x).loss.pointwise(loss, total, x, t, scale);

  return record(op, total, {x, t}, [loss, scale, x = Saved(x), t = Saved(t)](Backward& pass) {
    if (pass.wants(0)) {
      const Tensor grad_x = pass.buffer(0);
      backend(grad_x).loss.pointwise_backward(loss, grad_x, *x, *t, pass.grad(), scale);
      pass.give(0, grad_x);
    }
    if (pass.wants(1)) {
      const Tensor slope = loss == PointwiseLoss::squared_error ? 2 * (*t - *x) : -*x;
      pass.give(1, slope * (pass.grad() * scale));
    }
  });
}

/// A side whose weight is 0 costs nothing, even for an infinite logit.
Tensor logistic_losses(const Tensor& x, const Tensor& target) {
  const NoGrad no_grad;
  const UncheckedOps unchecked;
  return where(target == 0, 0, target * softplus(-x)) + where(target == 1, 0, (1 - target) * softplus(x));
}

}  // namespace

Tensor mse_loss(const Tensor& input, const Tensor& target, const LossOptions& options) {
  check_pointwise("mse_loss", input, target);

  if (options.reduction == Reduction::none) return pow(input.to(DType::float32) - target, 2);
  return reduced_loss("mse_loss", PointwiseLoss::squared_error, input, target, options.reduction);
}

Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                        const LossOptions& options) {
  constexpr const char* op = "binary_cross_entropy_with_logits";
  check_pointwise(op, logits, target);

  if (options.reduction != Reduction::none)
    return reduced_loss(op, PointwiseLoss::logistic, logits, target, options.reduction);

  const Tensor x = logits.to(DType::float32);
  const Tensor t = target.to(DType::float32);

  return record(op, logistic_losses(x, t), {x, t}, [x = Saved(x), t = Saved(t)](Backward& pass) {
    if (pass.wants(0)) pass.give(0, pass.grad() * (sigmoid(*x) - *t));
    if (pass.wants(1)) pass.give(1, pass.grad() * -*x);
  });
}

Tensor l1_loss(const Tensor& input, const Tensor& target, const LossOptions& options) {
  check_pointwise("l1_loss", input, target);
  return reduced(abs(input.to(DType::float32) - target), options.reduction);
}

Tensor smooth_l1_loss(const Tensor& input, const Tensor& target, const SmoothL1Options& options) {
  check_pointwise("smooth_l1_loss", input, target);
  if (!(options.beta >= 0)) fail("smooth_l1_loss: beta must not be negative, but is ", options.beta);
  if (options.beta == 0) return l1_loss(input, target, {options.reduction});

  const Tensor distances = abs(input.to(DType::float32) - target);
  const Tensor near = clamp(distances, {}, options.beta);
  return reduced(near * near * (0.5 / options.beta) + (distances - near), options.reduction);
}

Tensor kl_div(const Tensor& input, const Tensor& target, const KLDivergenceOptions& options) {
  check_pointwise("kl_div", input, target);

  const Tensor given = target.to(DType::float32);
  const Tensor chances = options.log_target ? exp(given) : given;
  const Tensor is_zero = chances == 0;

  const Tensor logs = options.log_target ? where(is_zero, 0, given) : log(where(is_zero, 1, given));
  return reduced(weighted_logs(chances, logs - input), options.reduction);
}

}  // namespace tandem
