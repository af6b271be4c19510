#pragma once

#include <tandem/autograd/internal/leaf.h>

namespace tandem::detail {

class SyncState;

/// The leaves that a step's backward reaches, but that are not its GradientSync's. The passes are weighted
/// for the sum over the ranks, so the weights are divided out again here. Such a leaf gets the gradient of
/// this rank's own losses, each the mean over its micro-batches so far.
class LocalGradients {
 public:
  /// Keeps what the leaves hold apart from what the passes during its life give them.
  class Watcher final : public LeafWatcher {
   public:
    explicit Watcher(LocalGradients& gradients) : gradients_(gradients) {}
    void meet(const std::shared_ptr<GradSlot>& slot) override;

   private:
    LocalGradients& gradients_;
  };

  explicit LocalGradients(const SyncState& sync) : sync_(sync) {}

  /// Forgets the leaves, which keep their gradients.
  void reset(size_t losses);

  bool is_empty() const { return entries_.empty(); }
  bool would_get_gradient_from(const Tensor& loss) const;

  /// Adds what the last pass gave to the sums of `loss`. `counts` is an optional scalar: 0 discards it.
  /// Returns whether there was anything.
  bool collect(size_t loss, const Tensor& counts = {});

  void rescale(size_t loss, const Tensor& factor);

  /// Gives each leaf what it held before the step, plus each loss's sum divided by its weight.
  void hand_out(std::span<const Tensor> weights);

 private:
  struct Entry {
    std::weak_ptr<Leaf> leaf;
    Gradient earlier = {};
    PooledVector<Gradient> sums = {};

    /// The leaf's count of gradients when it was handed this one. Absent while it is withdrawn.
    std::optional<int64_t> handed_out = -1;
  };

  bool is_outside(const Leaf& leaf) const;
  void withdraw(Entry& entry, Leaf& leaf) const;

  const SyncState& sync_;
  size_t losses_ = 0;
  PooledVector<Entry> entries_;
};

}  // namespace tandem::detail
