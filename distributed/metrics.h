#pragma once

#include <vector>

#include <tandem/distributed/group.h>

// Metrics over the samples of all ranks. Their results have the same bits however those were divided into
// ranks and batches, since all that is summed is integers.
//
// `add` takes this rank's samples, perhaps none, and waits for the device. `result` is collective. It is NaN
// if there were no samples, or if a score was NaN.
namespace tandem::dist {

class Mean {
 public:
  /// Each element is a sample, as in a loss with `Reduction::none`.
  void add(const Tensor& values);

  /// A mean over `count` samples. How that was rounded does depend on the batch.
  void add(const Tensor& mean, int64_t count);

  double result(const Group& group) const;

 private:
  void add_times(float value, int64_t times);

  std::vector<int64_t> sums_;
};

class Accuracy {
 public:
  /// `predictions` are logits [..., classes], or integers or booleans like `labels` [...], such as `logits >
  /// 0`.
  void add(const Tensor& predictions, const Tensor& labels);

  double result(const Group& group) const { return hits_.result(group); }

 private:
  Mean hits_;
};

/// The share of a sample's relevant candidates that are among its k best. Of equal scores, the first is
/// better.
class RecallAtK {
 public:
  explicit RecallAtK(int64_t k);

  /// For scores [samples, candidates], `relevant` is one candidate's number for each sample, or booleans like
  /// the scores. A sample without a relevant candidate does not count.
  void add(const Tensor& scores, const Tensor& relevant);

  double result(const Group& group) const { return recalls_.result(group); }

 private:
  int64_t k_;
  Mean recalls_;
};

/// The area under the ROC curve: how often a positive sample scores above a negative one, with a tie as a
/// half. A rank keeps 4 bytes for each of its samples.
class Auc {
 public:
  /// Logits or probabilities, and labels of the same shape that are 0 or 1, in any dtype.
  void add(const Tensor& scores, const Tensor& labels);

  /// NaN too unless there were both kinds of labels.
  double result(const Group& group) const;

 private:
  std::vector<float> positives_, negatives_;
  bool has_nan_ = false;
};

}  // namespace tandem::dist
