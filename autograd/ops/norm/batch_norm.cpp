#include <tandem/autograd/internal/compute.h>
#include <tandem/autograd/internal/images.h>
#include <tandem/autograd/record.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/journal.h>
#include <tandem/core/internal/tensor_impl.h>

namespace tandem {

using namespace autograd;
using namespace detail;

namespace {

constexpr const char* batch_norm_op = "batch_norm";

void check_input(const Tensor& x, const BatchNormOptions& options) {
  check_floating(batch_norm_op, "input", x);

  if (x.dim() < 2 || x.size(1) == 0) fail("batch_norm: input ", x.shape(), " is not [N, channels, ...]");
  if (!(options.momentum >= 0 && options.momentum <= 1))
    fail("batch_norm: the momentum must be from 0 to 1, but is ", options.momentum);
  if (!(options.eps > 0)) fail("batch_norm: eps must be positive, but is ", options.eps);
}

void check_per_channel(const char* role, const Tensor& values, const Tensor& x) {
  check_same_device(batch_norm_op, x, values);

  if (values.dim() != 1 || values.size(0) != x.size(1))
    fail("batch_norm: input ", x.shape(), " has ", x.size(1), " channels, but ", role, " is ",
         values.shape());
  if (values.dtype() != DType::float32 || !values.is_contiguous())
    fail("batch_norm: ", role, " ", values.shape(), " of ", values.dtype(), " is not contiguous float32");
}

struct BatchNormBackward {
  BatchNorm rest;
  bool was_measured;
  Saved x{std::exchange(rest.input, {})}, weight{rest.weight}, bias{rest.bias};

  void operator()(Backward& pass) const {
    BatchNorm norm = rest;
    norm.input = *x;
    norm.weight = *weight;
    norm.bias = *bias;

    const auto per_channel = [&](int input) {
      return pass.wants(input) ? pass.buffer(input) : empty(weight->shape(), weight->options());
    };
    const Tensor grad_weight = per_channel(1);
    const Tensor grad_bias = per_channel(2);
    const Tensor grad_x = pass.wants(0) ? empty(x->shape(), x->options()) : Tensor();

    if (x->numel() > 0) {
      backend(*x).norm.batch_norm_backward(grad_x, grad_weight, grad_bias,
                                           channels_last(pass.grad(), x->dtype()), norm, was_measured);
    } else {
      grad_weight.fill_(0);
      grad_bias.fill_(0);
    }

    pass.give(1, grad_weight);
    pass.give(2, grad_bias);
    if (pass.wants(0)) pass.give(0, channels_first(grad_x));
  }
};

}  // namespace

Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                  const Tensor& weight, const Tensor& bias, bool training, const BatchNormOptions& options) {
  check_input(x, options);
  if (options.activation != Activation::none && options.activation != Activation::relu)
    fail("batch_norm: of the activations only ReLU can be fused; call gelu on the result");

  check_per_channel("running_mean", running_mean, x);
  check_per_channel("running_var", running_var, x);
  check_per_channel("weight", weight, x);
  check_per_channel("bias", bias, x);

  // A rerun neither reads the running statistics, which may have moved, nor moves them.
  const auto once = [](auto make) {
    return Journal::once(batch_norm_op, [&] { return Journal::Note{make()}; }).tensor;
  };
  const auto to_move = [](const Tensor& running) {
    return Journal::is_being_read() ? running.detach().clone() : running;
  };

  const BatchNorm norm = {.input = channels_last(x, x.dtype()),
                          .weight = weight,
                          .bias = bias,
                          .mean = training ? empty(weight.shape(), weight.options())
                                           : once([&] { return running_mean.detach().clone(); }),
                          .inverse_deviation = training ? empty(weight.shape(), weight.options()) : once([&] {
                            return 1 / sqrt(running_var.detach() + options.eps);
                          }),
                          .relu = options.activation == Activation::relu};
  const Tensor y = empty(norm.input.shape(), x.options());

  if (training && x.numel() > 0) {
    const RunningStatistics running = {.mean = to_move(running_mean),
                                       .variance = to_move(running_var),
                                       .momentum = static_cast<float>(options.momentum),
                                       .epsilon = static_cast<float>(options.eps)};
    backend(x).norm.measure_batch(norm, running);
    mark_changed(running.mean);
    mark_changed(running.variance);
  }
  if (x.numel() > 0) backend(x).norm.batch_norm(y, norm);

  return record(batch_norm_op, channels_first(y), {x, weight, bias}, BatchNormBackward{norm, training});
}

}  // namespace tandem
