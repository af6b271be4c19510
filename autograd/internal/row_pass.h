#pragma once

#include <tandem/autograd/internal/node.h>
#include <tandem/autograd/internal/row_gradient.h>

namespace tandem::detail {

/// What a backward pass does for the leaves that get row-sparse gradients from it.
class RowPass {
 public:
  /// Starts to sort the ids that these nodes, in this order, will give. That needs no gradient, so a GPU does
  /// it beside the pass.
  void begin(std::span<Node* const> nodes);

  /// Also after a failure. The terms outlive the pass, so they get copies of whatever someone else could
  /// change: the user's seed, say, or a parameter.
  void end();

 private:
  PooledVector<RowGradient*> gradients_;
  PooledVector<std::shared_ptr<void>> sorts_;
};

}  // namespace tandem::detail
