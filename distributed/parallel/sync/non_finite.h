#pragma once

#include <span>

#include <tandem/distributed/parallel/sync/weighted_loss.h>

namespace tandem::detail {

/// Cancels a step in which any rank met a loss or gradient that is not finite. Until `skipped`, nothing here
/// reads the device, so a captured step decides anew at every replay.
class NonFiniteGuard {
 public:
  /// `everyone` holds all ranks that must decide alike.
  explicit NonFiniteGuard(dist::Group everyone);

  void begin_step() { found_.fill_(0); }

  /// For each micro-batch. With a count of 0 the loss may be anything.
  void note_loss(const CheckedLoss& batch);

  /// Collective, after the reduction. If the step is bad, the gradients become zeros that count as unused.
  void judge_step(std::span<Leaf* const> leaves);

  dist::SkippedSteps skipped() const;

 private:
  dist::Group everyone_;

  // float32 flags, and int64 counts of steps. Element r is for the loss of rank r, and the last for
  // gradients.

  Tensor found_;
  Tensor totals_;
  Tensor skipped_;
};

}  // namespace tandem::detail
