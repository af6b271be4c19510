#pragma once

#include <tandem/core/tensor.h>

namespace tandem::detail {

/// A row is a tensor's last dimension.
inline int64_t row_count(const Tensor& tensor) {
  return tensor.numel() == 0 ? 0 : tensor.numel() / tensor.size(-1);
}

/// Layer normalization: (input - mean) * scale * weight + bias, where scale = 1 / sqrt(variance + eps).
struct RowNorm {
  Tensor input;   ///< floating [..., width]
  Tensor weight;  ///< float32 [width], or absent
  Tensor bias;    ///< likewise
  float eps = 0;

  // Written by forward: float32, one for each row.
  Tensor means;
  Tensor scales;

  bool centres = true;  ///< Without, the mean is taken to be 0: RMSNorm.

  Tensor a = {}, b = {};  ///< If present, they are like the input, and forward first writes their sum there.
};

/// What `layer_norm_backward` writes. Any of them may be absent.
struct RowNormGradients {
  Tensor input, weight, bias;
  Tensor residual = {};  ///< Only read: what the input gets from elsewhere, which is added to its gradient.
};

/// Batch normalisation of floating `input` [..., channels], not empty. The others are float32 [channels].
struct BatchNorm {
  Tensor input;
  Tensor weight, bias;
  Tensor mean, inverse_deviation;
  bool relu = false;

  int64_t channels() const { return mean.numel(); }
  int64_t rows() const { return input.numel() / channels(); }
};

/// What measuring a batch needs besides. See `Moments` in batch_norm.h.
struct RunningStatistics {
  Tensor mean, variance;
  float momentum, epsilon;
};

/// Group normalisation of floating `input` [samples, pixels, channels], not empty. The others are float32.
struct GroupNorm {
  Tensor input;
  Tensor weight, bias;  ///< [channels]
  int64_t groups;
  float eps;

  /// Written by forward: [samples, channels], where each channel has its group's.
  Tensor mean, inverse_deviation;

  int64_t group_channels() const { return input.size(2) / groups; }
};

class NormKernels {
 public:
  virtual ~NormKernels() = default;

  /// Of each row, in one floating dtype.
  virtual void softmax(const Tensor& out, const Tensor& in) = 0;
  virtual void softmax_backward(const Tensor& grad_in, const Tensor& out, const Tensor& grad) = 0;
  virtual void log_softmax(const Tensor& out, const Tensor& in) = 0;
  virtual void log_softmax_backward(const Tensor& grad_in, const Tensor& out, const Tensor& grad) = 0;

  /// `out` and `grad` are like the input.
  virtual void layer_norm(const Tensor& out, const RowNorm& norm) = 0;
  virtual void layer_norm_backward(const RowNormGradients& grads, const RowNorm& norm,
                                   const Tensor& grad) = 0;

  /// Writes `norm.mean` and `norm.inverse_deviation` from the input, and moves the running statistics.
  virtual void measure_batch(const BatchNorm& norm, const RunningStatistics& running) = 0;

  virtual void batch_norm(const Tensor& out, const BatchNorm& norm) = 0;

  /// `grad_in` is optional. `was_measured` says that the statistics are the input's own, and so vary with it.
  virtual void batch_norm_backward(const Tensor& grad_in, const Tensor& grad_weight, const Tensor& grad_bias,
                                   const Tensor& grad_out, const BatchNorm& norm, bool was_measured) = 0;

  virtual void group_norm(const Tensor& out, const GroupNorm& norm) = 0;

  /// `of_samples`, float32 [samples, 2, channels], gets each one's gradient of the weight and of the bias.
  virtual void group_norm_backward(const Tensor& grad_in, const Tensor& of_samples, const Tensor& grad_out,
                                   const GroupNorm& norm) = 0;
};

}  // namespace tandem::detail
