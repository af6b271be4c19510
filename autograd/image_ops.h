#pragma once

#include <optional>

#include <tandem/autograd/ops.h>

// The differentiable ops of convolutional networks. Shapes are PyTorch's: images are [N, channels, height,
// width]. They may have any strides; results keep their channels last in memory, so they are not contiguous.
namespace tandem {

/// A height and a width, or one number for both.
struct Size2d {
  int64_t height, width;

  Size2d(int64_t both) : height(both), width(both) {}
  Size2d(int64_t height, int64_t width) : height(height), width(width) {}
};

struct ConvolutionOptions {
  Size2d stride = 1;
  Size2d padding = 0;  ///< Zeros on each side.
  Size2d dilation = 1;
  int64_t groups = 1;
};

/// Cross-correlation with weight [filters, channels / groups, height, width], at the current `precision()`.
Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const ConvolutionOptions& options = {});

struct Convolution1dOptions {
  int64_t stride = 1;
  int64_t padding = 0;  ///< Zeros at each end.
  int64_t dilation = 1;
  int64_t groups = 1;
};

/// The same along x [N, channels, length], with weight [filters, channels / groups, size].
Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const Convolution1dOptions& options = {});

struct TransposedConvolutionOptions {
  Size2d stride = 1;
  Size2d padding = 0;         ///< Cropped from each side.
  Size2d output_padding = 0;  ///< Added below and to the right. It is less than the stride.
  int64_t groups = 1;
  Size2d dilation = 1;
};

/// The gradient of `conv2d` with respect to its input, with weight [channels, filters / groups, height,
/// width].
Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        const TransposedConvolutionOptions& options = {});

/// `linear` is linear along each dimension, so bilinear for images.
enum class Interpolation { nearest, linear, bilinear = linear };

struct InterpolateOptions {
  Shape size = {};  ///< One for each dimension after the channels. Give this, or else a factor.
  std::optional<double> scale_factor = {};
  Interpolation mode = Interpolation::nearest;
  bool align_corners = false;
};

/// Resizes x [N, channels, ...].
Tensor interpolate(const Tensor& x, const InterpolateOptions& options);

struct Pool2dOptions {
  std::optional<Size2d> stride = {};  ///< The default is the window's size.
  Size2d padding = 0;                 ///< At most half the window.
};

Tensor max_pool2d(const Tensor& x, Size2d window, const Pool2dOptions& options = {});

/// The padding counts as zeros.
Tensor avg_pool2d(const Tensor& x, Size2d window, const Pool2dOptions& options = {});

// Over each channel of each image: [N, channels].

Tensor global_max_pool2d(const Tensor& x);
Tensor global_avg_pool2d(const Tensor& x);

struct BatchNormOptions {
  double momentum = 0.1;  ///< The part of each batch in the running statistics.
  double eps = 1e-5;
  Activation activation = Activation::none;  ///< Fused into the same kernels.
};

/// Normalises each channel of x [N, channels, ...], then applies `weight` and `bias`. In training it uses the
/// batch's statistics and moves the running ones, in place; otherwise it uses the running ones.
Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                  const Tensor& weight, const Tensor& bias, bool training,
                  const BatchNormOptions& options = {});

/// Normalises each of `groups` runs of channels in each sample of x [N, channels, ...], then applies `weight`
/// and `bias` [channels], if given.
Tensor group_norm(const Tensor& x, int64_t groups, const Tensor& weight = {}, const Tensor& bias = {},
                  const LayerNormOptions& options = {});

}  // namespace tandem
