#include <tandem/autograd/internal/compute.h>
#include <tandem/autograd/internal/images.h>
#include <tandem/autograd/record.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/fail.h>

namespace tandem {

using namespace autograd;
using namespace detail;

namespace {

/// A weight or a bias, as kernels take it. If it is absent, all are `neutral`.
Tensor for_each_channel(const char* role, const Tensor& parameter, const Tensor& x, double neutral) {
  if (!parameter.defined()) return full({x.size(1)}, neutral, {.device = x.device()});

  check_floating("group_norm", role, parameter);
  check_same_device("group_norm", x, parameter);
  if (parameter.shape() != Shape{x.size(1)})
    fail("group_norm: input ", x.shape(), " has ", x.size(1), " channels, but the ", role, " is ",
         parameter.shape());

  return parameter.detach().to(DType::float32).contiguous();
}

}  // namespace

Tensor group_norm(const Tensor& x, int64_t groups, const Tensor& weight, const Tensor& bias,
                  const LayerNormOptions& options) {
  check_floating("group_norm", "input", x);
  if (x.dim() < 2 || groups < 1 || x.size(1) % groups != 0)
    fail("group_norm: input ", x.shape(), " is not [N, channels, ...] with channels in ", groups,
         " equal groups");
  if (!(options.eps >= 0)) fail("group_norm: eps must not be negative, but is ", options.eps);

  const auto [samples, channels, pixels] = ReducedAxis::of(x.shape(), 1, 2);
  const Tensor input = channels_last(x, x.dtype());
  const TensorOptions float32 = {.device = x.device()};

  GroupNorm norm = {.input = input.reshape({samples, pixels, channels}),
                    .weight = for_each_channel("weight", weight, x, 1),
                    .bias = for_each_channel("bias", bias, x, 0),
                    .groups = groups,
                    .eps = static_cast<float>(options.eps),
                    .mean = empty({samples, channels}, float32),
                    .inverse_deviation = empty({samples, channels}, float32)};

  const Tensor y = empty(input.shape(), input.options());
  if (y.numel() > 0) backend(y).norm.group_norm(y, norm);

  const Saved saved_input(std::exchange(norm.input, {}));
  auto backward = [rest = norm, input = saved_input, weight = Saved(norm.weight)](Backward& pass) {
    GroupNorm norm = rest;
    norm.input = *input;
    norm.weight = *weight;

    const Tensor grad = channels_last(pass.grad(), input->dtype());
    const Tensor grad_x = empty(grad.shape(), grad.options());
    const Tensor of_samples = empty({input->size(0), 2, input->size(2)}, weight->options());
    grad.numel() > 0 ? backend(grad).norm.group_norm_backward(grad_x, of_samples, grad, norm)
                     : void(of_samples.fill_(0));

    const Tensor sums = sum(of_samples, {0});
    pass.give(1, sums[0]);
    pass.give(2, sums[1]);
    pass.give(0, channels_first(grad_x));
  };
  return record("group_norm", channels_first(y), {x, weight, bias}, std::move(backward));
}

}  // namespace tandem
