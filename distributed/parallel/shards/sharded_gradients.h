#pragma once

#include <list>
#include <unordered_map>

#include <tandem/autograd/internal/leaf.h>
#include <tandem/distributed/gradient_sync.h>
#include <tandem/distributed/parallel/shards/block.h>

namespace tandem::detail {

class SyncState;

/// The fully sharded parameters of a GradientSync. A block's gradients leave as soon as a backward pass has
/// made them, in every micro-batch, and add up on their owners. At the step's end each leaf gets its slice.
class ShardedGradients {
 public:
  /// Collective. Deals those of `parameters` that can be sharded into new blocks.
  ShardedGradients(dist::Group team, const NamedTensors& parameters,
                   const dist::GradientSyncOptions& options);

  /// Whether a leaf is still in the block that it was given here.
  bool holds(const Tensor& parameter) const;

  void begin_step() { is_in_step_ = true; }

  /// Where backward writes the whole gradient of `leaf`.
  Tensor memory_for(const Leaf& leaf);

  /// The running pass has nothing more to add to `leaf`. For `has_samples`, see CheckedLoss::keeps_gradients.
  void on_gradient_ready(const Leaf& leaf, size_t loss, const Tensor& has_samples);

  /// Whether this rank has sent a gradient of `leaf` in this step.
  bool has_sent(const Leaf& leaf) const;

  // These are collective.

  /// After `zero_grad`. Within a step, discards what all ranks have sent for `leaf`.
  void forget(const Leaf& leaf);

  /// Multiplies what all ranks have sent for a loss by `factor`. From then on it counts for the first loss.
  void rescale(size_t loss, const Tensor& factor);

  /// Afterwards every leaf that `sync` trains has its slice of the gradient, and its `used` flag.
  void finish(const SyncState& sync);

  /// Around an optimizer's writes to the ranks' own parts. Calls after the first do nothing.
  void begin_update();
  void end_update() { is_in_update_ = false; }

 private:
  struct Member {
    Tensor parameter;
    Leaf* leaf;
    int64_t offset;  ///< In its block.
    Tensor total_used = {};

    bool was_sent = false;
    Tensor used = {};  ///< Undefined if what was sent counts for certain.
  };

  struct Bucket {
    Tensor all;  ///< Keeps the block alive.
    std::vector<Member> members;
    Tensor gradients = {};  ///< While a pass makes them.

    Block& block() const { return Block::of(all); }
    Tensor place_of(const Member& member);
    Tensor slice_of(const Member& member, const Tensor& sum) const;
  };

  void add_bucket(const std::vector<Tensor>& parameters, bool stays, DType reduce_dtype);
  static void send(Bucket& bucket, size_t loss, const Tensor& has_samples);

  dist::Group team_;
  std::list<Bucket> buckets_;
  std::unordered_map<const Leaf*, std::pair<Bucket*, Member*>> places_;
  Tensor used_;  ///< For each member, 0 if no rank had a gradient.

  bool is_in_step_ = false;
  bool is_in_update_ = false;
};

}  // namespace tandem::detail
