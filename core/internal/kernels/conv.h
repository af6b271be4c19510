#pragma once

#include <tandem/core/internal/windows.h>
#include <tandem/core/tensor.h>

// No tensor is empty, and a batch of images is NHWC: [images, height, width, channels].
namespace tandem::detail {

/// One of the three GEMMs of a convolution. All tensors but `bias` have one floating dtype.
struct Convolution {
  enum class Pass {
    forward,          ///< Writes `output`.
    input_gradient,   ///< Writes a gradient to `input`, from the one in `output`.
    weight_gradient,  ///< Writes a gradient to `weight`, from the one in `output`.
  };

  Pass pass;
  Windows windows;
  int groups = 1;
  bool tf32 = false;  ///< float32 inputs may be rounded to TF32

  Tensor input = {};
  Tensor weight = {};  ///< [filters, rows.taps, columns.taps, channels / groups]
  Tensor output = {};  ///< [images, rows.outputs, columns.outputs, filters]
  Tensor bias = {};    ///< optional float32 [filters], for the forward pass

  const Tensor& result() const {
    return pass == Pass::forward ? output : pass == Pass::input_gradient ? input : weight;
  }

  int filters() const { return static_cast<int>(weight.size(0)); }
  int group_filters() const { return filters() / groups; }
  int group_channels() const { return windows.channels / groups; }

  /// The elements of a group's channels under one window.
  int64_t patch_size() const { return int64_t{windows.taps()} * group_channels(); }
};

class ConvKernels {
 public:
  virtual ~ConvKernels() = default;

  virtual void convolve(const Convolution& convolution) = 0;

  /// With `winners` (int32, like `out`), each window's maximum and the tap that has it: the first of equals,
  /// or the last NaN, as in PyTorch. Without, each window's mean, with the padding counted as zeros.
  virtual void pool(const Tensor& out, const Tensor& winners, const Tensor& in, const Windows& windows) = 0;
  virtual void pool_backward(const Tensor& grad_in, const Tensor& grad_out, const Tensor& winners,
                             const Windows& windows) = 0;
};

}  // namespace tandem::detail
