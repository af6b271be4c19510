#include <tandem/autograd/internal/compute.h>
#include <tandem/autograd/ops.h>
#include <tandem/autograd/record.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/fail.h>
#include <tandem/nn/losses.h>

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
  const float scale = reduction == Reduction::mean && input.numel() > 0 ? 1.0 / input.numel() : 1;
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

Tensor cross_entropy(const Tensor& logits, const Tensor& labels, const CrossEntropyOptions& options) {
  check_floating("cross_entropy", "logits", logits);
  check_same_device("cross_entropy", logits, labels);

  if (logits.dim() != 2 || logits.size(1) == 0)
    fail("cross_entropy: logits ", logits.shape(), " are not [samples, classes]");
  if (labels.dtype() != DType::int64 && labels.dtype() != DType::int32) {
    fail("cross_entropy: labels ", labels.shape(), " are ", labels.dtype(), ", not int64 or int32");
  }
  if (labels.dim() != 1 || labels.size(0) != logits.size(0)) {
    fail("cross_entropy: logits ", logits.shape(), " need ", logits.size(0), " labels, but got ",
         labels.shape());
  }
  if (!(options.label_smoothing >= 0 && options.label_smoothing <= 1))
    fail("cross_entropy: label_smoothing must be from 0 to 1, but is ", options.label_smoothing);

  const TensorOptions float32 = {.device = logits.device()};
  const CrossEntropy loss = {.logits = logits.contiguous(),
                             .labels = labels.contiguous(),
                             .ignored_label = options.ignore_index.value_or(no_id),
                             .mean = options.reduction == Reduction::mean,
                             .smoothing = static_cast<float>(options.label_smoothing),
                             .losses = empty(labels.shape(), float32),
                             .normalizers = empty({labels.numel(), 2}, float32),
                             .weight = empty({}, float32),
                             .total = empty({}, float32)};
  backend(logits).loss.cross_entropy(loss);

  const Tensor& result = options.reduction == Reduction::none ? loss.losses : loss.total;
  return record(
      "cross_entropy", result, {loss.logits},
      [loss = loss, logits = Saved(loss.logits), labels = Saved(loss.labels)](Backward& pass) mutable {
        loss.logits = *logits;
        loss.labels = *labels;

        const Tensor grad_logits = pass.buffer(0);
        backend(grad_logits).loss.cross_entropy_backward(grad_logits, loss, pass.grad().contiguous());
        pass.give(0, grad_logits);
      });
}

}  // namespace tandem
