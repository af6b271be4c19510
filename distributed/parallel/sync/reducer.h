#pragma once

#include <optional>
#include <vector>

#include <tandem/distributed/parallel/sync/buckets.h>

namespace tandem::detail {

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

  bool holds(const Tensor& parameter) const;
  void remove(const Tensor& parameter);

  /// Collective, and once: agrees on which gradients travel as rows, and returns those parameters.
  NamedTensors find_tables();

  /// Puts the others in buckets, which exist even if empty when `sums_weights` is set.
  void make_buckets(bool sums_weights);

  /// Null if nothing dense travels, as in a group of one rank.
  Buckets* buckets() { return buckets_ ? &*buckets_ : nullptr; }

 private:
  dist::Group group_;
  dist::GradientSyncOptions options_;
  NamedTensors parameters_;
  NamedTensors dense_;
  NamedTensors sharded_;

  std::optional<Buckets> buckets_;
};

/// Whether every rank of `other` is in `group`.
bool spans(const dist::Group& group, const dist::Group& other);

}  // namespace tandem::detail
