#pragma once

#include <list>
#include <set>
#include <vector>

#include <tandem/distributed/parallel/sync/buckets.h>

namespace tandem::detail {

class SyncState;

/// The parameters that the ranks of one group hold in common, and the sum of their dense gradients. A
/// GradientSync has one for its team, and one for each call of `share`.
class Reducer {
 public:
  /// Collective: checks that the ranks' parameters fit, and broadcasts their values. Errors name `call`.
  /// Sharded tables are passed over.
  Reducer(const char* call, dist::Group group, const NamedTensors& parameters,
          const dist::GradientSyncOptions& options);

  const dist::Group& group() const { return group_; }

  /// Each once, frozen ones included.
  const NamedTensors& parameters() const { return parameters_; }

  /// Those whose gradients this rank counts in a sum over all ranks: its slices, and on the group's first
  /// rank the whole ones too.
  const NamedTensors& counted_parameters() const { return group_.rank() == 0 ? parameters_ : sharded_; }

  bool holds(const Tensor& parameter) const {
    return parameter.defined() && held_.contains(&parameter.impl());
  }

  /// Gives up the parameters that `other` holds.
  void leave_to(const Reducer& other);

  /// Whether `sync` has begun to train a parameter that has no place in the step yet.
  bool has_unplanned(const SyncState& sync) const;

  struct Planned {
    NamedTensors tables;  ///< Their gradients travel as rows.
    NamedTensors dense;
  };

  /// Collective: agrees on those parameters, and on their kinds.
  Planned plan(const SyncState& sync);

  /// For those that are not fully sharded. The buckets exist even if empty when `sums_weights` is set.
  void make_buckets(NamedTensors dense, bool sums_weights);

  /// None if nothing dense travels, as in a group of one rank. Parameters that are unfrozen after the first
  /// step get buckets of their own, so that graphs and sharded optimizers stay valid.
  std::list<Buckets>& all_buckets() { return buckets_; }

  /// The first of those, which alone overlap with backward, or null.
  Buckets* buckets() { return buckets_.empty() ? nullptr : &buckets_.front(); }

 private:
  dist::Group group_;
  dist::GradientSyncOptions options_;
  NamedTensors parameters_;
  std::set<const TensorImpl*> held_;
  NamedTensors unplanned_;
  NamedTensors sharded_;

  bool has_planned_ = false;
  std::list<Buckets> buckets_;
};

/// Throws, in the name of `call`, unless `group` can train `parameter` or it is frozen.
void check_parameter(const char* call, const dist::Group& group, const NamedTensor& parameter);

/// Whether every rank of `other` is in `group`.
bool spans(const dist::Group& group, const dist::Group& other);

}  // namespace tandem::detail
