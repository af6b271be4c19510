#include <tandem/autograd/internal/compute.h>
#include <tandem/autograd/internal/images.h>
#include <tandem/autograd/record.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/settings.h>

namespace tandem {

using namespace autograd;
using namespace detail;

namespace {

constexpr const char* conv2d_op = "conv2d";

void check_parameters(const Tensor& x, const Tensor& weight, const Tensor& bias, int64_t groups) {
  check_floating(conv2d_op, "weight", weight);
  check_same_device(conv2d_op, x, weight);

  if (weight.dim() != 4 || weight.numel() == 0)
    fail("conv2d: weight ", weight.shape(), " is not [filters, channels / groups, height, width]");
  if (groups < 1 || weight.size(0) % groups != 0)
    fail("conv2d: the ", weight.size(0), " filters of weight ", weight.shape(), " do not make ", groups,
         " equal groups");
  if (x.size(1) != weight.size(1) * groups) {
    fail("conv2d: input ", x.shape(), " has ", x.size(1), " channels, but weight ", weight.shape(),
         groups > 1 ? text(" in ", groups, " groups") : "", " expects ", weight.size(1) * groups);
  }
  if (!bias.defined()) return;

  check_floating(conv2d_op, "bias", bias);
  check_same_device(conv2d_op, weight, bias);
  if (bias.dim() != 1 || bias.size(0) != weight.size(0))
    fail("conv2d: bias ", bias.shape(), " does not fit the ", weight.size(0), " filters of weight ",
         weight.shape());
}

struct ConvolutionBackward {
  Windows windows;
  int groups;
  bool tf32;
  Saved x, weight;

  void operator()(Backward& pass) const {
    const Tensor grad = channels_last(pass.grad(), x->dtype());

    // Parameters first, so that their all-reduce can start as early as possible.
    if (pass.wants(1)) {
      const Tensor grad_weight = empty(weight->shape(), weight->options());
      run(Convolution::Pass::weight_gradient, *x, grad_weight, grad);
      if (windows.images == 0) grad_weight.fill_(0);

      pass.give(1, pass.buffer(1).copy_(channels_first(grad_weight)));
    }
    pass.give(2, grad);

    if (pass.wants(0)) {
      const Tensor grad_x = empty(x->shape(), x->options());
      run(Convolution::Pass::input_gradient, grad_x, *weight, grad);
      pass.give(0, channels_first(grad_x));
    }
  }

  void run(Convolution::Pass pass, const Tensor& input, const Tensor& filters, const Tensor& output,
           const Tensor& bias = {}) const {
    if (windows.images > 0)
      backend(input).conv.convolve({pass, windows, groups, tf32, input, filters, output, bias});
  }
};

}  // namespace

Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvolutionOptions& options) {
  check_images(conv2d_op, x);
  check_parameters(x, weight, bias, options.groups);

  const Windows windows = windows_over(conv2d_op, x, {weight.size(2), weight.size(3)}, options.stride,
                                       options.padding, options.dilation);
  const DType dtype = product_dtype(conv2d_op, x, weight);

  ConvolutionBackward backward = {.windows = windows,
                                  .groups = static_cast<int>(options.groups),
                                  .tf32 = precision() == Precision::tf32,
                                  .x = Saved(channels_last(x, dtype)),
                                  .weight = Saved(channels_last(weight, dtype))};

  const Tensor y = empty_output(conv2d_op, windows, weight.size(0), backward.x->options());
  backward.run(Convolution::Pass::forward, *backward.x, *backward.weight, y,
               bias.defined() ? bias.detach().to(DType::float32).contiguous() : Tensor());

  return record(conv2d_op, channels_first(y), {x, weight, bias}, std::move(backward));
}

}  // namespace tandem
