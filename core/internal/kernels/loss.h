#pragma once

#include <tandem/core/internal/functors.h>
#include <tandem/core/internal/kernels/index.h>

namespace tandem::detail {

enum class PointwiseLoss { squared_error, logistic };

template <class Function>
constexpr void with_functor(PointwiseLoss loss, Function&& function) {
  loss == PointwiseLoss::logistic ? function(functors::LogisticLoss{}) : function(functors::SquaredError{});
}

std::string bad_label_message(int64_t label, int64_t classes);

/// A label outside the classes, other than `ignored_label`, is a fault like a bad id: `bad_label_message`.
struct CrossEntropy {
  Tensor logits;  ///< floating [N, classes]
  Tensor labels;  ///< int32 or int64 [N]
  int64_t ignored_label = no_id;
  bool mean = true;
  float smoothing = 0;  ///< The share of each target that is spread evenly over all classes.

  // Written by forward, all float32.
  Tensor losses;       ///< [N], 0 where ignored
  Tensor normalizers;  ///< [N, 2]: a Normalizer for each row
  Tensor weight;       ///< scalar: for a mean 1 / labels that count, or 0 if none do; otherwise 1
  Tensor total;        ///< scalar: weight * sum(losses)
};

/// Some rows of logits, which are needed no further. Labels are as above.
struct LogitChunk {
  Tensor logits;  ///< floating [N, at least classes]. The further columns are left alone.
  int64_t classes;
  Tensor labels;
  int64_t ignored_label;
  float smoothing;

  bool makes_gradient;  ///< The logits become factor * (softmax - target), 0 where ignored.
  Tensor factors;       ///< float32 [N], or undefined for 1
  Tensor losses;        ///< float32 [N], written
};

/// How a back end likes its chunks.
struct Chunking {
  int64_t bytes;
  int64_t column_multiple;
};

/// `input` and `grad_input` have one floating dtype. `target`, `total` and `grad` are float32. A target with
/// fewer elements than the input repeats.
class LossKernels {
 public:
  virtual ~LossKernels() = default;

  /// total = scale * the sum of loss(input, target)
  virtual void pointwise(PointwiseLoss loss, const Tensor& total, const Tensor& input, const Tensor& target,
                         float scale) = 0;

  /// grad_input = scale * grad * slope(input, target), where `grad` is a scalar on the device.
  virtual void pointwise_backward(PointwiseLoss loss, const Tensor& grad_input, const Tensor& input,
                                  const Tensor& target, const Tensor& grad, float scale) = 0;

  virtual void cross_entropy(const CrossEntropy& loss) = 0;

  /// grad_input = weight * grad * (softmax - target), 0 where ignored. `grad` has 1 element, or N.
  virtual void cross_entropy_backward(const Tensor& grad_input, const CrossEntropy& loss,
                                      const Tensor& grad) = 0;

  virtual void cross_entropy_in_place(const LogitChunk& chunk) = 0;
  virtual Chunking chunking() const = 0;
};

}  // namespace tandem::detail
