#pragma once

#include <utility>

#include <tandem/autograd/internal/leaf.h>
#include <tandem/core/internal/table_tag.h>
#include <tandem/distributed/group.h>

// The placements that a GradientSync gives its parameters.
namespace tandem::detail {

class Block;
class SyncState;
struct TableShard;

/// A leaf whose gradient a GradientSync weights and sums.
class Synced : public Placement {
 public:
  static Synced& of(const Leaf& leaf) { return static_cast<Synced&>(leaf.placement()); }

  virtual bool belongs_to(const SyncState& sync) const = 0;

  void mark_reduced(const Leaf& leaf);
  bool is_placeholder() const override;

  /// An optional float32 scalar on the device, which is 0 if no rank had a gradient or the step is skipped.
  Tensor used;

 protected:
  int64_t gradients_reduced_ = -1;
  bool was_frozen_ = false;  ///< During the last reduction.
};

/// Every rank holds the whole parameter, and updates it with the same sum of gradients.
class Replicated : public Synced {
 public:
  explicit Replicated(SyncState& sync) : sync_(sync) {}

  /// The placement of a parameter that belongs to a GradientSync.
  static Replicated& of(const Leaf& leaf) { return static_cast<Replicated&>(leaf.placement()); }

  SyncState& sync() const { return sync_; }
  bool belongs_to(const SyncState& sync) const override { return &sync == &sync_; }

  void on_gradient_ready(Leaf& leaf) override;
  void after_zero_grad(Leaf& leaf) override;
  bool awaits_reduction(const Leaf& leaf) const override;
  Part part_to_update(Leaf& leaf, bool is_elementwise) override;

 protected:
  SyncState& sync_;
};

/// Every rank holds the whole parameter, but gets the sum of only a slice of its gradient. It updates that
/// slice, and fetches the others' (ZeRO stage 1).
class OptimizerSharded final : public Replicated {
 public:
  OptimizerSharded(const Replicated& so_far, dist::Group group, Slice slice)
      : Replicated(so_far), group_(std::move(group)), slice_(slice) {}

  std::optional<Slice> slice() const override { return slice_; }
  Part part_to_update(Leaf& leaf, bool is_elementwise) override;
  void after_update() override;

  /// Whether the slice was updated since this was last asked.
  bool take_update() { return std::exchange(is_updated_, false); }

 private:
  dist::Group group_;
  Slice slice_;
  bool is_updated_ = false;
};

/// A rank keeps only a slice of the parameter, of its gradient and of its optimizer's state (ZeRO stage 3).
class FullySharded final : public Replicated {
 public:
  FullySharded(SyncState& sync, const Tensor& parameter);

  Tensor gradient_memory(const Leaf& leaf) override;
  void on_gradient_ready(Leaf& leaf) override;
  void after_zero_grad(Leaf& leaf) override;
  std::optional<Slice> slice() const override { return slice_; }
  Part part_to_update(Leaf& leaf, bool is_elementwise) override;
  void after_update() override;

 private:
  Block& block_;
  Slice slice_;
  bool updates_slice_ = false;
};

/// A rank holds and updates some rows of a table. Their gradient comes from the rows that all ranks fetched.
class RowSharded final : public Replicated {
 public:
  RowSharded(SyncState& sync, TableShard& shard) : Replicated(sync), shard_(shard) {}

  void on_gradient_ready(Leaf& leaf) override;
  void after_zero_grad(Leaf& leaf) override;
  bool awaits_reduction(const Leaf& leaf) const override;

 private:
  TableShard& shard_;
};

/// The rows of a Loan. They belong to whichever GradientSync their table does.
class FetchedRows final : public Synced {
 public:
  explicit FetchedRows(const Tensor& weight);

  bool belongs_to(const SyncState& sync) const override;
  void on_gradient_ready(Leaf& leaf) override;

 private:
  std::weak_ptr<GradSlot> table_;
  FetchTime fetched_;
};

/// What a pipeline's stage got from the one before. Its gradient goes back there as it is weighted.
class StageInput final : public Synced {
 public:
  bool belongs_to(const SyncState&) const override { return true; }
};

bool belongs_to(const Leaf& leaf, const SyncState& sync);

/// The `used` flag of a leaf that belongs to a GradientSync.
inline Tensor& used_flag(const Leaf& leaf) {
  return Synced::of(leaf).used;
}

}  // namespace tandem::detail
