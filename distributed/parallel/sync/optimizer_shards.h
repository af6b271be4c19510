#pragma once

#include <vector>

#include <tandem/distributed/parallel/sync/placements.h>

namespace tandem::detail {

/// The parameters of one bucket, moved into a buffer that is laid out as their gradients are. Each rank
/// updates one equal part of it, the one whose gradients a reduce-scatter gave it:
///
///   | parameter 2 | parameter 1 |        parameter 0        |
///   |     rank 0      |      rank 1      |      rank 2      |
class OptimizerShards {
 public:
  /// `elements` is a multiple of the group's size.
  OptimizerShards(dist::Group group, int64_t elements);

  /// Moves `parameter` to `offset` in the buffer, and makes its placement OptimizerSharded.
  void add(const Tensor& parameter, int64_t offset);

  /// If an optimizer has updated its slices here, starts to fetch the other ranks'.
  void start_gather();

 private:
  dist::Group group_;
  Tensor values_;
  Tensor own_values_;
  std::vector<OptimizerSharded*> placements_;
};

}  // namespace tandem::detail
