#pragma once

#include <cstdint>

#include <tandem/distributed/group.h>

namespace tandem::dist {

struct Gathered {
  Tensor values;   ///< All ranks' tensors, joined along dimension 0 in rank order.
  int64_t offset;  ///< Where this rank's rows begin.
};

/// An all-gather that autograd follows. The ranks' tensors may differ in their first size, which may be 0.
/// Backward gives each rank the sum of all ranks' gradients for its rows, and so is collective too.
///
///   const auto [keys, offset] = dist::gather(team, encode(batch[1]));
///   const Tensor targets = arange(batch.size(), team.device()) + offset;
///   sync.backward(cross_entropy(linear(queries, keys), targets), batch.size());
///
/// Under GradientSync a rank's loss may be undefined or leave `values` unused, and `group` is the team or a
/// part of it. With a plain `backward`, every rank's loss must depend on `values`.
Gathered gather(const Group& group, const Tensor& tensor);

}  // namespace tandem::dist
