#pragma once

#include <optional>

#include <tandem/core/optional_tensor.h>

// Losses are float32, whatever the precision of their input. The mean over no samples is 0, not NaN, so a
// rank with an empty batch needs no special case.
namespace tandem {

/// `batchmean` is the sum divided by the size of the first dimension.
enum class Reduction { mean, sum, none, batchmean };

struct LossOptions {
  Reduction reduction = Reduction::mean;
};

/// `input` and `target` have one shape: they do not broadcast.
Tensor mse_loss(const Tensor& input, const Tensor& target, const LossOptions& options = {});
Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                        const LossOptions& options = {});
Tensor l1_loss(const Tensor& input, const Tensor& target, const LossOptions& options = {});

struct SmoothL1Options {
  Reduction reduction = Reduction::mean;
  double beta = 1;  ///< The loss is quadratic for smaller differences.
};

Tensor smooth_l1_loss(const Tensor& input, const Tensor& target, const SmoothL1Options& options = {});

struct KLDivergenceOptions {
  Reduction reduction = Reduction::mean;  ///< Over all elements. `batchmean` gives a sample's divergence.
  bool log_target = false;
};

/// target * (log(target) - input), where `input` holds logarithms of probabilities. A target of 0 adds 0.
Tensor kl_div(const Tensor& input, const Tensor& target, const KLDivergenceOptions& options = {});

struct CrossEntropyOptions {
  Reduction reduction = Reduction::mean;

  /// Rows with this label add nothing, and do not count in a mean. The count for `GradientSync::backward` is
  /// then `sum(labels != ignore_index)`, which stays on the device.
  std::optional<int64_t> ignore_index = {};

  double label_smoothing = 0;  ///< The share of each target that is spread evenly over all classes.

  /// [classes]. A mean over labels is divided by the sum of their weights, which is then also the count for
  /// `GradientSync::backward`.
  OptionalTensor weight = {};

  /// Where the classes are: by default last. PyTorch has them at 1, as in [N, classes, height, width].
  std::optional<int64_t> dim = {};
};

/// logits [..., classes] against int32 or int64 labels [...], or against floating probabilities [...,
/// classes].
Tensor cross_entropy(const Tensor& logits, const Tensor& labels, const CrossEntropyOptions& options = {});

/// The first three are those of `cross_entropy`.
struct LinearCrossEntropyOptions {
  Reduction reduction = Reduction::mean;
  std::optional<int64_t> ignore_index = {};
  double label_smoothing = 0;

  OptionalTensor bias = {};  ///< [classes]

  /// The tokens whose logits exist at a time. By default they take up to 1 GiB on a GPU, and 512 MiB on the
  /// CPU.
  std::optional<int64_t> chunk_size = {};
};

/// `cross_entropy(linear(x, weight, bias), labels)` without the whole logits, for x [..., width], weight
/// [classes, width] and integer labels [...]. It makes the gradients at once, so evaluate under NoGrad.
Tensor linear_cross_entropy(const Tensor& x, const Tensor& weight, const Tensor& labels,
                            const LinearCrossEntropyOptions& options = {});

struct NLLOptions {
  Reduction reduction = Reduction::mean;
  std::optional<int64_t> ignore_index = {};
  OptionalTensor weight = {};
  std::optional<int64_t> dim = {};
};

/// The same for logarithms of probabilities, such as those of `log_softmax`, and integer labels.
Tensor nll_loss(const Tensor& input, const Tensor& labels, const NLLOptions& options = {});

}  // namespace tandem
