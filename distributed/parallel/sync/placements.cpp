#include <tandem/distributed/comm/group_impl.h>
#include <tandem/distributed/parallel/sync/placements.h>
#include <tandem/distributed/parallel/sync/sync_state.h>

namespace tandem::detail {

void Replicated::on_gradient_ready(Leaf& leaf) {
  sync_.on_gradient_ready(leaf);
}

bool Replicated::awaits_reduction(const Leaf& leaf) const {
  return leaf.has_gradient() && leaf.gradients_received() != gradients_reduced_;
}

Part Replicated::part_to_update(Leaf& leaf, bool /*is_elementwise*/) {
  return {.gradient = leaf.gradient(), .used = used};
}

Part OptimizerSharded::part_to_update(Leaf& leaf, bool is_elementwise) {
  if (is_elementwise) {
    is_updated_ = true;
    return {.gradient = leaf.held_gradient(), .slice = slice_, .used = used};
  }

  // Every rank updates the whole parameter. The slices are unequal, so a sum with zeros gathers them.
  const Tensor gradient = leaf.dense();
  Slice{0, slice_.begin}.of(gradient).fill_(0);
  Slice{slice_.end, gradient.numel()}.of(gradient).fill_(0);
  group_.impl().all_reduce(gradient);

  return Replicated::part_to_update(leaf, is_elementwise);
}

void OptimizerSharded::after_update() {
  if (is_updated_) sync_.gather_parameters();
}

}  // namespace tandem::detail
