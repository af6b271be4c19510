#include <algorithm>
#include <utility>

#include <tandem/autograd/ops.h>
#include <tandem/core/internal/backend.h>
#include <tandem/distributed/parallel/sync/placements.h>
#include <tandem/distributed/parallel/sync/set_aside.h>

namespace tandem::detail {
namespace {

Tensor copy_if_defined(const Tensor& tensor) {
  return tensor.defined() ? tensor.clone() : tensor;
}

}  // namespace

void SetAside::take_from(std::span<Leaf* const> leaves) {
  entries_.clear();
  sum_rows(leaves);

  for (Leaf* leaf : leaves) {
    if (!leaf->has_gradient()) continue;

    entries_.push_back({.leaf = leaf,
                        .dense = copy_if_defined(leaf->dense()),
                        .rows = leaf->rows(),
                        .used = copy_if_defined(used_flag(*leaf))});
    leaf->zero_grad();
  }
}

void SetAside::give_back(Leaf& leaf) {
  for (Entry& entry : entries_) {
    if (entry.leaf == &leaf) give_back(entry);
  }
}

void SetAside::give_back_all() {
  for (Entry& entry : entries_) {
    if (entry.leaf != nullptr) give_back(entry);
  }
  entries_.clear();
}

void SetAside::give_back(Entry& entry) {
  Leaf& leaf = *std::exchange(entry.leaf, nullptr);
  Tensor& used = used_flag(leaf);

  // A gradient without a flag is used for certain.
  if (!leaf.has_gradient() || !entry.used.defined()) {
    used = entry.used;
  } else if (used.defined()) {
    used = used + entry.used;
  }

  if (entry.dense.defined()) {
    leaf.receive(entry.dense);
  } else {
    leaf.receive(entry.rows);
  }
}

void SetAside::scale(const Tensor& factor, const Tensor& used) {
  PooledVector<Gradient> gradients;

  for (Entry& entry : entries_) {
    gradients.push_back(entry.dense.defined() ? Gradient{entry.dense}
                                              : Gradient{entry.rows.values, entry.rows.ids});
    entry.used = used;
  }
  if (!gradients.empty()) backend(factor).optimizer.scale(gradients, factor);
}

bool SetAside::holds(const Leaf& leaf) const {
  return std::ranges::find(entries_, &leaf, &Entry::leaf) != entries_.end();
}

void SetAside::forget(const Leaf& leaf) {
  std::erase_if(entries_, [&](const Entry& entry) { return entry.leaf == &leaf; });
}

}  // namespace tandem::detail
