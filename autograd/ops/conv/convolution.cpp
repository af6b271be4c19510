#include <tandem/autograd/internal/compute.h>
#include <tandem/autograd/internal/images.h>
#include <tandem/autograd/record.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/sharded_storage.h>
#include <tandem/core/settings.h>

namespace tandem {

using namespace autograd;
using namespace detail;

namespace {

/// The weight of a transposed convolution has its channels first, and its filters second.
void check_parameters(const char* op, const Tensor& x, const Tensor& weight, const Tensor& bias,
                      int64_t groups, bool is_transposed = false) {
  check_floating(op, "weight", weight);
  check_same_device(op, x, weight);

  if (weight.dim() != x.dim() || weight.numel() == 0) {
    fail(op, ": weight ", weight.shape(), " is not [",
         is_transposed ? "channels, filters" : "filters, channels", " / groups, ",
         x.dim() == 3 ? "size]" : "height, width]");
  }
  if (groups < 1 || weight.size(0) % groups != 0) {
    fail(op, ": the ", weight.size(0), is_transposed ? " channels" : " filters", " of weight ",
         weight.shape(), " do not make ", groups, " equal groups");
  }

  int64_t filters = weight.size(0), channels = weight.size(1) * groups;
  if (is_transposed) std::swap(filters, channels);

  if (x.size(1) != channels) {
    fail(op, ": input ", x.shape(), " has ", x.size(1), " channels, but weight ", weight.shape(),
         groups > 1 ? text(" in ", groups, " groups") : "", " expects ", channels);
  }
  if (!bias.defined()) return;

  check_floating(op, "bias", bias);
  check_same_device(op, weight, bias);
  if (bias.dim() != 1 || bias.size(0) != filters)
    fail(op, ": bias ", bias.shape(), " does not fit the ", filters, " filters of weight ", weight.shape());
}

/// A convolution, or a transposed one: the same three GEMMs, with input and output exchanged.
struct ConvolutionOp {
  Windows windows;
  int groups;
  bool is_transposed;
  bool tf32 = precision() == Precision::tf32;
  Saved x = {};
  Saved weight = {};  ///< As the kernels take it, unless it is sharded: no whole copy of that may be kept.

  Tensor forward(const char* op, const Tensor& input, const Tensor& filters, const Tensor& bias) {
    const DType dtype = product_dtype(op, input, filters);
    x = Saved(channels_last(input, dtype));
    const Tensor laid_out = channels_last(filters, dtype);
    weight = Saved(sharded_storage(filters) ? filters.detach().permute({0, 2, 3, 1}) : laid_out);

    const Tensor added = bias.defined() ? bias.detach().to(DType::float32).contiguous() : Tensor();
    Tensor y;

    if (is_transposed) {
      y = empty({windows.images, windows.rows.inputs, windows.columns.inputs, windows.channels},
                x->options());
      run(Convolution::Pass::input_gradient, *x, laid_out, y);
      if (added.defined()) compute_into(y, MapOp::add, y, added.to(dtype));
    } else {
      y = empty_output(op, windows, filters.size(0), x->options());
      run(Convolution::Pass::forward, *x, laid_out, y, added);
    }
    return record(op, channels_first(y), {input, filters, bias}, *this);
  }

  void operator()(Backward& pass) const {
    const Tensor grad = channels_last(pass.grad(), x->dtype());

    // Parameters first, so that their all-reduce can start as early as possible.
    if (pass.wants(1)) {
      const Tensor grad_weight = empty(weight->shape(), x->options());
      run(Convolution::Pass::weight_gradient, *x, grad_weight, grad);
      if (windows.images == 0) grad_weight.fill_(0);

      pass.give(1, pass.buffer(1).copy_(channels_first(grad_weight)));
    }
    pass.give(2, grad);

    if (pass.wants(0)) {
      const Tensor grad_x = empty(x->shape(), x->options());
      run(is_transposed ? Convolution::Pass::forward : Convolution::Pass::input_gradient, grad_x,
          channels_last(channels_first(*weight), x->dtype()), grad);
      pass.give(0, channels_first(grad_x));
    }
  }

  /// `input` and `output` are the op's.
  void run(Convolution::Pass pass, const Tensor& input, const Tensor& filters, const Tensor& output,
           const Tensor& bias = {}) const {
    if (windows.images == 0) return;

    backend(input).conv.convolve({pass, windows, groups, tf32, is_transposed ? output : input, filters,
                                  is_transposed ? input : output, bias});
  }
};

Tensor convolve(const char* op, const Tensor& x, const Tensor& weight, const Tensor& bias,
                const ConvolutionOptions& options) {
  const Windows windows = windows_over(op, x, {weight.size(2), weight.size(3)}, options.stride,
                                       options.padding, options.dilation);
  return ConvolutionOp{windows, static_cast<int>(options.groups), /*is_transposed=*/false}.forward(
      op, x, weight, bias);
}

}  // namespace

Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvolutionOptions& options) {
  check_images("conv2d", x);
  check_parameters("conv2d", x, weight, bias, options.groups);
  return convolve("conv2d", x, weight, bias, options);
}

Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const Convolution1dOptions& options) {
  if (x.dim() != 3) fail("conv1d: input ", x.shape(), " is not [N, channels, length]");
  check_parameters("conv1d", x, weight, bias, options.groups);

  const ConvolutionOptions along_rows = {
      {1, options.stride}, {0, options.padding}, {1, options.dilation}, options.groups};
  return convolve("conv1d, on images of one row", x.unsqueeze(2), weight.unsqueeze(2), bias, along_rows)
      .squeeze(2);
}

Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const TransposedConvolutionOptions& options) {
  constexpr const char* op = "conv_transpose2d";
  check_images(op, x);
  check_parameters(op, x, weight, bias, options.groups, /*is_transposed=*/true);

  const Size2d size = {weight.size(2), weight.size(3)};
  const Windows windows = transposed_windows(op, x, weight.size(1) * options.groups, size, options);
  return ConvolutionOp{windows, static_cast<int>(options.groups), /*is_transposed=*/true}.forward(
      op, x, weight, bias);
}

}  // namespace tandem
