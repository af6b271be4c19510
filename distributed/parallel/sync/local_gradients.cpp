#include <algorithm>
#include <cmath>

#include <tandem/autograd/ops.h>
#include <tandem/distributed/parallel/sync/local_gradients.h>
#include <tandem/distributed/parallel/sync/placements.h>

namespace tandem::detail {
namespace {

Gradient take_gradient(Leaf& leaf) {
  if (!leaf.has_gradient()) return {};

  Gradient gradient = leaf.gradient();
  if (!gradient.ids.defined()) gradient.values = gradient.values.clone();

  leaf.zero_grad();
  return gradient;
}

void give_gradient(Leaf& leaf, const Gradient& gradient) {
  if (gradient.ids.defined()) {
    leaf.receive(RowSparse{gradient.ids, gradient.values});
  } else if (gradient.values.defined()) {
    leaf.receive(gradient.values.to(leaf.options().dtype));
  }
}

/// Without samples a loss may be 0/0, and touches no rows.
Gradient unless_zero(const Tensor& counts, const Gradient& gradient) {
  const Tensor keeps = counts.to(gradient.values.device()) > 0;
  return {where(keeps, gradient.values, 0),
          gradient.ids.defined() ? where(keeps, gradient.ids, RowSparse::unused) : Tensor()};
}

}  // namespace

void LocalGradients::Watcher::meet(const std::shared_ptr<GradSlot>& slot) {
  if (!gradients_.is_outside(static_cast<const Leaf&>(*slot))) return;

  const auto leaf = std::static_pointer_cast<Leaf>(slot);
  PooledVector<Entry>& entries = gradients_.entries_;

  const auto found = std::ranges::find(entries, leaf, [](const Entry& entry) { return entry.leaf.lock(); });
  gradients_.withdraw(found == entries.end() ? entries.emplace_back(Entry{leaf}) : *found, *leaf);
}

void LocalGradients::reset(size_t losses) {
  losses_ = losses;
  entries_.clear();
}

bool LocalGradients::is_outside(const Leaf& leaf) const {
  return !belongs_to(leaf, sync_) && std::ranges::count(leaf.shape(), 0) == 0;
}

bool LocalGradients::would_get_gradient_from(const Tensor& loss) const {
  return std::ranges::any_of(vertices_behind(loss), [&](const GradSlot* slot) {
    return slot->is_leaf() && is_outside(static_cast<const Leaf&>(*slot));
  });
}

void LocalGradients::withdraw(Entry& entry, Leaf& leaf) const {
  if (!entry.handed_out) return;

  // If the user has discarded or added to what it was handed, the sums start again from there.
  if (leaf.has_gradient() && leaf.gradients_received() == entry.handed_out) {
    leaf.zero_grad();
  } else {
    entry.earlier = take_gradient(leaf);
    entry.sums.assign(losses_, {});
  }
  entry.handed_out.reset();
}

bool LocalGradients::collect(size_t loss, const Tensor& counts) {
  bool found_any = false;

  for (Entry& entry : entries_) {
    const std::shared_ptr<Leaf> leaf = entry.leaf.lock();
    if (!leaf || entry.handed_out || !leaf->has_gradient()) continue;

    if (counts.defined()) give_gradient(*leaf, unless_zero(counts, take_gradient(*leaf)));
    give_gradient(*leaf, entry.sums[loss]);

    entry.sums[loss] = take_gradient(*leaf);
    found_any = true;
  }
  return found_any;
}

void LocalGradients::rescale(size_t loss, const Tensor& factor) {
  for (Entry& entry : entries_) {
    Tensor& sum = entry.sums[loss].values;
    if (sum.defined()) sum = sum * factor.to(sum.device());
  }
}

void LocalGradients::hand_out(std::span<const Tensor> weights) {
  std::erase_if(entries_, [](const Entry& entry) { return entry.leaf.expired(); });

  PooledVector<Tensor> divisors;
  for (const Tensor& weight : weights) {
    divisors.push_back(where(weight > 0, weight, INFINITY));
  }

  for (Entry& entry : entries_) {
    const std::shared_ptr<Leaf> leaf = entry.leaf.lock();
    withdraw(entry, *leaf);

    for (size_t loss = 0; loss < losses_; ++loss) {
      const Gradient& sum = entry.sums[loss];
      if (sum.values.defined())
        give_gradient(*leaf, {sum.values / divisors[loss].to(sum.values.device()), sum.ids});
    }

    give_gradient(*leaf, entry.earlier);
    entry.handed_out = leaf->gradients_received();
  }
}

}  // namespace tandem::detail
