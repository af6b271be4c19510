#include <algorithm>

#include <tandem/core/factories.h>
#include <tandem/core/internal/tensor_impl.h>
#include <tandem/distributed/comm/group_impl.h>
#include <tandem/distributed/parallel/shards/block_service.h>
#include <tandem/distributed/parallel/sync/placements.h>
#include <tandem/distributed/parallel/sync/sync_state.h>

namespace tandem::detail {

bool belongs_to(const Leaf& leaf, const SyncState& sync) {
  return !leaf.is_local() && Synced::of(leaf).belongs_to(sync);
}

void Synced::mark_reduced(const Leaf& leaf) {
  gradients_reduced_ = leaf.gradients_received();
  was_frozen_ = static_cast<bool>(leaf.is_frozen);
}

/// Only the device knows whether another rank, or an earlier step, gave it a gradient.
bool Synced::is_placeholder() const {
  return was_frozen_ && used.defined() && !backend(used).runtime.is_capturing() && used.item() == 0;
}

void Replicated::on_gradient_ready(Leaf& leaf) {
  sync_.on_gradient_ready(leaf);
}

void Replicated::after_zero_grad(Leaf& leaf) {
  sync_.after_zero_grad(leaf);
}

bool Replicated::awaits_reduction(const Leaf& leaf) const {
  return (leaf.has_gradient() && leaf.gradients_received() != gradients_reduced_) ||
         sync_.holds_gradient_of(leaf);
}

Part Replicated::part_to_update(Leaf& leaf, bool /*is_elementwise*/) {
  return {.gradient = leaf.gradient_as_it_is(), .used = used};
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

FullySharded::FullySharded(SyncState& sync, const Tensor& parameter)
    : Replicated(sync), block_(Block::of(parameter)) {
  const auto [values, first] = *own_run(parameter);
  slice_ = {first, first + values.numel()};
}

Tensor FullySharded::gradient_memory(const Leaf& leaf) {
  return sync_.shards().memory_for(leaf);
}

void FullySharded::on_gradient_ready(Leaf& leaf) {
  Replicated::on_gradient_ready(leaf);
  sync_.send_sharded_gradient(leaf);
}

void FullySharded::after_zero_grad(Leaf& leaf) {
  sync_.forget_sharded_gradient(leaf);
}

Part FullySharded::part_to_update(Leaf& leaf, bool is_elementwise) {
  sync_.shards().begin_update();

  updates_slice_ = is_elementwise;
  if (is_elementwise) return {.gradient = leaf.held_gradient(), .slice = slice_, .used = used};

  // Every rank updates a gathered copy, as if by hand.
  const Tensor gradient = zeros(leaf.shape(), leaf.options());
  slice_.of(gradient).copy_(leaf.dense());
  block_.service().group().all_reduce(gradient);

  return {.gradient = {gradient}, .used = used};
}

void FullySharded::after_update() {
  if (updates_slice_) block_.mark_updated();
  sync_.shards().end_update();
}

void RowSharded::on_gradient_ready(Leaf& leaf) {
  fail("backward: the loss uses the weight ", leaf.shape(),
       " of a ShardedTable, which is only this rank's rows; ",
       "use the rows that `fetch` returns, or weight decay");
}

void RowSharded::after_zero_grad(Leaf&) {
  for (const Loan& loan : shard_.loans) {
    loan.rows->zero_grad();
    sync_.after_zero_grad(*loan.rows);
  }
}

bool RowSharded::awaits_reduction(const Leaf&) const {
  return std::ranges::any_of(shard_.loans, [&](const Loan& loan) {
    return loan.rows->has_gradient() || sync_.holds_gradient_of(*loan.rows);
  });
}

FetchedRows::FetchedRows(const Tensor& weight) : table_(weight.impl().grad_slot), fetched_(weight) {}

bool FetchedRows::belongs_to(const SyncState& sync) const {
  const auto table = std::static_pointer_cast<Leaf>(table_.lock());
  return table && detail::belongs_to(*table, sync);
}

void FetchedRows::on_gradient_ready(Leaf& leaf) {
  // A table that was frozen meanwhile wants no gradient.
  const auto table = std::static_pointer_cast<Leaf>(table_.lock());
  if (!table || table->is_frozen) return leaf.zero_grad();

  if (table->is_local()) {
    fail(
        "backward: the gradient of fetched rows cannot reach their owners; give the ShardedTable's "
        "parameters ",
        "to a GradientSync, and call backward on that");
  }
  fetched_.check_is_current("backward");
  Replicated::of(*table).sync().on_gradient_ready(leaf);
}

}  // namespace tandem::detail
