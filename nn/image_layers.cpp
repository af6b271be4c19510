#include <algorithm>
#include <cmath>

#include <tandem/autograd/recompute.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/kernels/reduce.h>
#include <tandem/core/random.h>
#include <tandem/nn/image_layers.h>

namespace tandem::nn {

using detail::fail;

namespace {

Shape weight_shape(const char* layer, int64_t in_channels, int64_t out_channels, Size2d kernel,
                   int64_t groups) {
  if (std::min({in_channels, out_channels, kernel.height, kernel.width, groups}) < 1) {
    fail(layer, ": the channels (", in_channels, " and ", out_channels, "), the kernel's size (",
         kernel.height, "x", kernel.width, ") and the groups (", groups, ") must be positive");
  }
  if (in_channels % groups != 0 || out_channels % groups != 0)
    fail(layer, ": ", in_channels, " and ", out_channels, " channels do not both make ", groups,
         " equal groups");

  return {out_channels, in_channels / groups, kernel.height, kernel.width};
}

Tensor initial_values(Shape shape, const Shape& weight) {
  const double bound =
      1 / std::sqrt(static_cast<double>(weight[1]) * weight[2] * (weight.size() > 3 ? weight[3] : 1));
  return default_generator().uniform(std::move(shape), -bound, bound);
}

Tensor initial_weight(const Shape& shape) {
  return initial_values(shape, shape);
}

}  // namespace

Conv2d::Conv2d(int64_t in_channels, int64_t out_channels, Size2d kernel_size, const Conv2dOptions& options)
    : weight(add_parameter("weight", initial_weight(weight_shape("Conv2d", in_channels, out_channels,
                                                                 kernel_size, options.groups)))),
      bias(add_parameter("bias", options.bias ? initial_values({out_channels}, weight.shape()) : Tensor())),
      options_{options.stride, options.padding, options.dilation, options.groups} {}

Tensor Conv2d::operator()(const Tensor& x) const {
  return observed(x, [&] { return conv2d(x, weight, bias, options_); });
}

Conv1d::Conv1d(int64_t in_channels, int64_t out_channels, int64_t kernel_size, const Conv1dOptions& options)
    : weight(add_parameter("weight", initial_weight(weight_shape("Conv1d", in_channels, out_channels,
                                                                 {1, kernel_size}, options.groups))
                                         .squeeze(2))),
      bias(add_parameter("bias", options.bias ? initial_values({out_channels}, weight.shape()) : Tensor())),
      options_{options.stride, options.padding, options.dilation, options.groups} {}

Tensor Conv1d::operator()(const Tensor& x) const {
  return observed(x, [&] { return conv1d(x, weight, bias, options_); });
}

// Its weight is that of the convolution from its output to its input.
ConvTranspose2d::ConvTranspose2d(int64_t in_channels, int64_t out_channels, Size2d kernel_size,
                                 const ConvTranspose2dOptions& options)
    : weight(add_parameter("weight", initial_weight(weight_shape("ConvTranspose2d", out_channels, in_channels,
                                                                 kernel_size, options.groups)))),
      bias(add_parameter("bias", options.bias ? initial_values({out_channels}, weight.shape()) : Tensor())),
      options_{options.stride, options.padding, options.output_padding, options.groups, options.dilation} {}

Tensor ConvTranspose2d::operator()(const Tensor& x) const {
  return observed(x, [&] { return conv_transpose2d(x, weight, bias, options_); });
}

GroupNorm::GroupNorm(int64_t groups, int64_t channels, const LayerNormOptions& options)
    : weight(add_parameter("weight", ones({channels}))),
      bias(add_parameter("bias", zeros({channels}))),
      groups_(groups),
      options_(options) {
  if (groups < 1 || channels % groups != 0)
    fail("GroupNorm: ", channels, " channels do not make ", groups, " equal groups");
}

Tensor GroupNorm::operator()(const Tensor& x) const {
  return observed(x, [&] { return group_norm(x, groups_, weight, bias, options_); });
}

BatchNorm::BatchNorm(int64_t channels, const BatchNormOptions& options)
    : weight(add_parameter("weight", ones({channels}))),
      bias(add_parameter("bias", zeros({channels}))),
      running_mean(add_buffer("running_mean", zeros({channels}))),
      running_var(add_buffer("running_var", ones({channels}))),
      num_batches_tracked(add_buffer("num_batches_tracked", zeros({}, {.dtype = DType::int64}))),
      options_(options) {}

Tensor BatchNorm::operator()(const Tensor& x) const {
  return observed(x, [&] {
    Tensor y = batch_norm(x, running_mean, running_var, weight, bias, is_training(), options_);
    if (is_training() && x.numel() > 0 && !is_recomputing()) num_batches_tracked += 1;
    return y;
  });
}

Tensor Flatten::operator()(const Tensor& x) const {
  return observed(x, [&] {
    if (x.dim() == 0) fail("Flatten: the input is a scalar, not [N, ...]");
    return x.reshape({x.size(0), detail::ReducedAxis::of(x.shape(), 1, x.dim()).length});
  });
}

}  // namespace tandem::nn
