#pragma once

#include <vector>

#include <tandem/distributed/parallel/sync/local_gradients.h>
#include <tandem/distributed/parallel/sync/weighted_loss.h>

namespace tandem::detail {

/// One rank's part of a step: the micro-batches of one loss or several. Nothing here communicates.
class WeightedStep {
 public:
  using Losses = std::span<const CheckedLoss>;

  /// `leaves` may grow during a step.
  WeightedStep(const SyncState& sync, Device device, const std::vector<Leaf*>& leaves)
      : sync_(sync), device_(device), leaves_(leaves), locals_(sync) {}

  /// Starts afresh. Gradients that the leaves hold from earlier steps are set aside until `end`.
  void begin(size_t losses);

  size_t losses() const { return parts_.size(); }
  WeightedLoss& loss(size_t index) { return parts_[index].loss; }

  /// Adds a micro-batch.
  void add(Losses losses, bool is_weighted);

  /// To be called during backward, when it has nothing more to add to `leaf`.
  void settle(Leaf& leaf);

  /// During backward, the loss that it is for, and its `keeps_gradients`. Shares count for the first.
  struct Running {
    size_t loss = 0;
    Tensor has_samples = {};
  };
  const Running& running() const { return running_; }

  /// Multiplies the gradients of a loss by `factor`, after which those of all losses may be added up.
  void rescale(size_t loss, const Tensor& factor);

  /// Whether `add_share` can take these.
  bool fit_one_pass(Losses losses) const;

  /// Adds the last micro-batch as its share of the team's means, given the team's counts, in one pass.
  void add_share(Losses losses, std::span<const double> totals);

  /// Marks the gradients that count only if the GPU finds that there were samples.
  void flag_gradients();

  /// A float32 scalar on the device, as Buckets::finish takes it.
  Tensor weight();

  /// Marks the gradients as reduced.
  void end();

  /// Whether micro-batches are waiting for the last one, and `zero_grad` has not discarded them.
  bool is_under_way() const;
  bool is_open() const { return is_open_; }

  /// For the gradients that are kept apart from their leaves between micro-batches.
  bool holds_gradient_of(const Leaf& leaf) const;
  void forget(const Leaf& leaf);

 private:
  /// Each loss has a divisor of its own, so with several the gradients of each are kept apart until then.
  struct Part {
    WeightedLoss loss;
    SetAside gradients = {};
  };

  void run_shares(Losses losses, std::span<const double> totals);
  bool any_gradient() const;

  const SyncState& sync_;
  Device device_;
  const std::vector<Leaf*>& leaves_;
  SetAside earlier_steps_;
  LocalGradients locals_;
  PooledVector<Part> parts_;
  Running running_;

  bool is_open_ = false;
  bool had_gradients_ = false;
};

}  // namespace tandem::detail
