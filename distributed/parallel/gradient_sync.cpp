// A data-parallel step, in the order in which its collectives go out:
//
//   1. Backward, weighted by count. The team's buckets are summed meanwhile, and the counts with the last.
//   2. Every gradient is divided by the team's count.
//   3. The team's tables are summed.
//   4. For each call of `share`, its buckets and then its tables are summed.
//   5. With `shard_optimizer`, the optimizer's step gathers each bucket's parameters, in the same order.

#include <tandem/autograd/ops.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/elementwise.h>
#include <tandem/core/internal/fail.h>
#include <tandem/distributed/comm/group_impl.h>
#include <tandem/distributed/gradient_sync.h>
#include <tandem/distributed/parallel/sync/sync_state.h>
#include <tandem/optim/internal/clipping.h>

namespace tandem::detail {

void SyncState::backward(const Tensor& loss, Operand count) {
  const char* call = "GradientSync::backward";
  begin_or_continue_step(call);

  // Only now is it known which tables are looked up sparsely, and which parameters are shared.
  for (Reducer& reducer : reducers_) {
    if (!is_planned_) reducer.plan(/*sums_weights=*/&reducer == &team());
    if (reducer.buckets() != nullptr) reducer.buckets()->reset();
  }
  is_planned_ = true;

  run(call, Pass::reducing, loss, count);

  for (Reducer& reducer : reducers_) {
    if (reducer.buckets() != nullptr) reducer.buckets()->finish(step_.weight());
    if (&reducer == &team() && step_.is_weighted()) divide_by_team_count();
    reducer.sum_tables();
  }
  step_.end();

  if (guard_) guard_->judge_step(leaves_);
}

void SyncState::accumulate(const Tensor& loss, Operand count) {
  const char* call = "GradientSync::accumulate";

  begin_or_continue_step(call);
  run(call, Pass::accumulating, loss, count);
}

void SyncState::begin_or_continue_step(const char* call) {
  check_unchanged(call);

  const bool continues = step_.is_under_way();
  for (const auto& [named, slot] : parameters_) {
    const auto* leaf = static_cast<const Leaf*>(slot.get());
    const bool is_unreduced = leaf != nullptr && leaf->placement().awaits_reduction(*leaf);
    if (!is_unreduced || (continues && !saw_plain_backward_)) continue;

    fail(call, ": '", named.name, "' holds a gradient from a plain backward, which has no count; use ",
         "accumulate for micro-batches, or call zero_grad");
  }

  has_begun_ = true;
  saw_plain_backward_ = false;
  if (continues) return;

  step_.begin(leaves_);
  if (options_.skip_non_finite && !guard_) guard_.emplace(widest_reducer(call).group());
  if (guard_) guard_->begin_step();
}

void SyncState::run(const char* call, Pass pass, const Tensor& loss, Operand count) {
  pass_ = pass;
  try {
    step_.backward(call, loss, count, /*is_last=*/pass == Pass::reducing);
  } catch (...) {
    pass_ = Pass::none;
    throw;
  }
  pass_ = Pass::none;

  if (guard_) guard_->note_loss(loss, count);
}

void SyncState::on_gradient_ready(Leaf& leaf) {
  if (pass_ == Pass::none) {
    saw_plain_backward_ = true;
    return;
  }

  step_.settle(leaf);
  if (pass_ == Pass::reducing && team().buckets() != nullptr) team().buckets()->mark_complete(leaf);
}

void SyncState::divide_by_team_count() {
  const Buckets* buckets = team().buckets();
  const Tensor count = step_.divisor(buckets != nullptr ? buckets->total_weight() : step_.weight());
  Backend& kernels = backend(device_);

  PooledVector<Gradient> others;
  for (const Leaf* leaf : leaves_) {
    const bool is_in_buckets = buckets != nullptr && buckets->holds(*leaf);
    if (leaf->has_gradient() && !is_in_buckets) others.push_back(leaf->gradient());
  }

  if (!others.empty()) kernels.optimizer.scale(others, 1 / count);
  if (buckets != nullptr) {
    compute_into(buckets->gradients(), MapOp::divide, buckets->gradients(), count);
  }
}

Tensor SyncState::clip_grad_norm(double max_norm) {
  const dist::Group& everyone = widest_reducer("GradientSync::clip_grad_norm").group();
  PooledVector<Gradient> all;
  PooledVector<Gradient> counted_here;

  for (const Reducer& reducer : reducers_) {
    const PooledVector<Gradient> held = gradients_to_clip(reducer.parameters());
    const PooledVector<Gradient> counted = gradients_to_clip(reducer.counted_parameters());

    all.insert(all.end(), held.begin(), held.end());
    counted_here.insert(counted_here.end(), counted.begin(), counted.end());
  }

  // A lone team's replicas are identical, so each can compute the whole norm unless it has only a slice.
  const bool is_lone_team = everyone.size() == team().group().size() && !options_.shard_optimizer;
  const Tensor squared = squared_norm(is_lone_team ? all : counted_here, device_);
  if (!is_lone_team) everyone.impl().all_reduce(squared);

  Tensor norm = sqrt(squared);
  clip_to_norm(all, norm, max_norm);
  return norm;
}

void SyncState::gather_parameters() {
  for (Reducer& reducer : reducers_) {
    if (reducer.buckets() != nullptr) reducer.buckets()->start_gathering_parameters();
  }
  GroupImpl::join();
}

}  // namespace tandem::detail

namespace tandem::dist {

GradientSync::GradientSync(const Group& team, const NamedTensors& parameters,
                           const GradientSyncOptions& options)
    : state_(std::make_unique<detail::SyncState>(team, parameters, options)) {}

GradientSync::GradientSync(GradientSync&&) noexcept = default;
GradientSync& GradientSync::operator=(GradientSync&&) noexcept = default;
GradientSync::~GradientSync() = default;

void GradientSync::share(const Group& group, const NamedTensors& parameters) {
  state_->share(group, parameters);
}

void GradientSync::backward(const Tensor& loss, Operand count) {
  state_->backward(loss, count);
}

void GradientSync::accumulate(const Tensor& loss, Operand count) {
  state_->accumulate(loss, count);
}

Tensor GradientSync::clip_grad_norm(double max_norm) {
  return state_->clip_grad_norm(max_norm);
}

SkippedSteps GradientSync::skipped_steps() const {
  return state_->skipped_steps();
}

void GradientSync::check_replicas() const {
  state_->check_replicas();
}

}  // namespace tandem::dist
