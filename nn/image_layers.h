#pragma once

#include <tandem/autograd/image_ops.h>
#include <tandem/nn/observable.h>

// The layers of convolutional networks. Names, weight layouts and initial distributions are PyTorch's.
namespace tandem::nn {

struct Conv2dOptions {
  Size2d stride = 1;
  Size2d padding = 0;  ///< Zeros on each side.
  Size2d dilation = 1;
  int64_t groups = 1;
  bool bias = true;
};

class Conv2d : public Observable {
 public:
  Conv2d(int64_t in_channels, int64_t out_channels, Size2d kernel_size, const Conv2dOptions& options = {});
  Tensor operator()(const Tensor& x) const;

  Tensor& weight;  ///< [out_channels, in_channels / groups, height, width]
  Tensor& bias;    ///< [out_channels], or undefined

 private:
  ConvolutionOptions options_;
};

struct Conv1dOptions {
  int64_t stride = 1;
  int64_t padding = 0;  ///< Zeros at each end.
  int64_t dilation = 1;
  int64_t groups = 1;
  bool bias = true;
};

class Conv1d : public Observable {
 public:
  Conv1d(int64_t in_channels, int64_t out_channels, int64_t kernel_size, const Conv1dOptions& options = {});
  Tensor operator()(const Tensor& x) const;

  Tensor& weight;  ///< [out_channels, in_channels / groups, kernel_size]
  Tensor& bias;    ///< [out_channels], or undefined

 private:
  Convolution1dOptions options_;
};

struct ConvTranspose2dOptions {
  Size2d stride = 1;
  Size2d padding = 0;
  Size2d output_padding = 0;
  int64_t groups = 1;
  bool bias = true;
  Size2d dilation = 1;
};

class ConvTranspose2d : public Observable {
 public:
  ConvTranspose2d(int64_t in_channels, int64_t out_channels, Size2d kernel_size,
                  const ConvTranspose2dOptions& options = {});
  Tensor operator()(const Tensor& x) const;

  Tensor& weight;  ///< [in_channels, out_channels / groups, height, width]
  Tensor& bias;    ///< [out_channels], or undefined

 private:
  TransposedConvolutionOptions options_;
};

class Upsample : public Observable {
 public:
  explicit Upsample(InterpolateOptions options) : options_(std::move(options)) {}
  Tensor operator()(const Tensor& x) const {
    return observed(x, [&] { return interpolate(x, options_); });
  }

 private:
  InterpolateOptions options_;
};

class GroupNorm : public Observable {
 public:
  GroupNorm(int64_t groups, int64_t channels, const LayerNormOptions& options = {});
  Tensor operator()(const Tensor& x) const;

  Tensor& weight;  ///< [channels]
  Tensor& bias;    ///< [channels]

 private:
  int64_t groups_;
  LayerNormOptions options_;
};

/// PyTorch's BatchNorm1d, 2d and 3d. Each rank has statistics of its own: see `dist::AveragedBuffers`.
class BatchNorm : public Observable {
 public:
  explicit BatchNorm(int64_t channels, const BatchNormOptions& options = {});
  Tensor operator()(const Tensor& x) const;

  Tensor& weight;
  Tensor& bias;
  Tensor& running_mean;
  Tensor& running_var;
  Tensor& num_batches_tracked;

 private:
  BatchNormOptions options_;
};

class MaxPool2d : public Observable {
 public:
  explicit MaxPool2d(Size2d window, const Pool2dOptions& options = {}) : window_(window), options_(options) {}
  Tensor operator()(const Tensor& x) const {
    return observed(x, [&] { return max_pool2d(x, window_, options_); });
  }

 private:
  Size2d window_;
  Pool2dOptions options_;
};

class AvgPool2d : public Observable {
 public:
  explicit AvgPool2d(Size2d window, const Pool2dOptions& options = {}) : window_(window), options_(options) {}
  Tensor operator()(const Tensor& x) const {
    return observed(x, [&] { return avg_pool2d(x, window_, options_); });
  }

 private:
  Size2d window_;
  Pool2dOptions options_;
};

class GlobalMaxPool2d : public Observable {
 public:
  Tensor operator()(const Tensor& x) const {
    return observed(x, [&] { return global_max_pool2d(x); });
  }
};

class GlobalAvgPool2d : public Observable {
 public:
  Tensor operator()(const Tensor& x) const {
    return observed(x, [&] { return global_avg_pool2d(x); });
  }
};

/// [N, ...] to [N, features], in PyTorch's order. N may be 0.
class Flatten : public Observable {
 public:
  Tensor operator()(const Tensor& x) const;
};

}  // namespace tandem::nn
