#include <algorithm>
#include <vector>

#include <tandem/autograd/ops.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/tensor_impl.h>
#include <tandem/distributed/comm/group_impl.h>
#include <tandem/distributed/gradient_sync.h>
#include <tandem/distributed/parallel/sync/non_finite.h>
#include <tandem/distributed/parallel/sync/reducer.h>
#include <tandem/distributed/parallel/sync/replicas.h>
#include <tandem/distributed/parallel/sync/weighted_step.h>
#include <tandem/optim/internal/clipping.h>

namespace tandem::detail {

/// A step, in the order in which its collectives go out:
///
///   1. Backward, weighted by count. The team's buckets are summed meanwhile, and the counts with the last.
///   2. Every gradient is divided by the team's count.
///   3. The team's tables are summed.
///   4. For each call of `share`, its buckets and then its tables are summed.
///   5. With `shard_optimizer`, the optimizer's step gathers each bucket's parameters, in the same order.
class SyncState final : public LeafOwner {
 public:
  SyncState(const dist::Group& team, const NamedTensors& parameters,
            const dist::GradientSyncOptions& options);
  ~SyncState() override;

  void share(const dist::Group& group, const NamedTensors& parameters);
  void accumulate(const Tensor& loss, Operand count);
  void backward(const Tensor& loss, Operand count);
  Tensor clip_grad_norm(double max_norm);
  dist::SkippedSteps skipped_steps() const { return guard_ ? guard_->skipped() : dist::SkippedSteps(); }
  void check_replicas() const;

  void on_gradient_complete(Leaf& leaf) override;
  void gather_parameters() override;

 private:
  enum class Pass { none, accumulating, reducing };

  struct Parameter {
    NamedTensor named;
    std::shared_ptr<GradSlot> leaf;  ///< Null if frozen. Shared, since freezing a tensor drops its leaf.
  };

  Reducer& team() { return reducers_.front(); }
  void adopt(const char* call, const NamedTensors& parameters);
  void check_unchanged(const char* call) const;
  void begin_or_continue_step(const char* call);
  void run(const char* call, Pass pass, const Tensor& loss, Operand count);
  void divide_by_team_count();
  const Reducer& widest_reducer(const char* call) const;

  Device device_;
  dist::GradientSyncOptions options_;
  std::vector<Parameter> parameters_;
  std::vector<Leaf*> leaves_;
  std::vector<Reducer> reducers_;  ///< The team's, then one for each call of `share`.
  WeightedStep step_;
  std::optional<NonFiniteGuard> guard_;

  Pass pass_ = Pass::none;
  bool has_begun_ = false;
  bool is_planned_ = false;
  bool saw_plain_backward_ = false;
};

SyncState::SyncState(const dist::Group& team, const NamedTensors& parameters,
                     const dist::GradientSyncOptions& options)
    : device_(team.device()), options_(options), step_(device_, /*has_teammates=*/team.size() > 1) {
  if (options.bucket_bytes <= 0) {
    fail("GradientSync: bucket_bytes is ", options.bucket_bytes, ", but must be positive");
  }
  if (!is_floating(options.reduce_dtype)) {
    fail("GradientSync: reduce_dtype is ", options.reduce_dtype, ", but must be float32 or bfloat16");
  }

  reducers_.emplace_back("GradientSync", team, parameters, options);
  adopt("GradientSync", reducers_.front().parameters());
}

SyncState::~SyncState() {
  for (Leaf* leaf : leaves_) {
    if (leaf->slice) leaf->zero_grad();

    leaf->slice = {};
    leaf->owner = nullptr;
    leaf->awaits_reduction = false;
    leaf->used = {};
  }
}

void SyncState::adopt(const char* call, const NamedTensors& parameters) {
  for (const auto& [name, tensor] : parameters) {
    const Leaf* leaf = leaf_of(tensor);
    if (leaf == nullptr || leaf->owner == nullptr || leaf->owner == this) continue;

    fail(call, ": '", name, "' belongs to another GradientSync; a process that trains several models on one ",
         "parameter gives them all to one");
  }

  for (const NamedTensor& parameter : parameters) {
    Leaf* leaf = leaf_of(parameter.tensor);
    if (leaf != nullptr && leaf->owner == this) continue;

    parameters_.push_back({parameter, parameter.tensor.impl().grad_slot});
    if (leaf == nullptr) continue;

    leaf->owner = this;
    leaf->awaits_reduction = leaf->has_gradient();
    leaves_.push_back(leaf);
  }
}

void SyncState::share(const dist::Group& group, const NamedTensors& parameters) {
  const char* call = "GradientSync::share";
  if (has_begun_) fail(call, ": call it before the first step");

  for (const auto& [name, tensor] : parameters) {
    for (size_t index = 1; index < reducers_.size(); ++index) {
      if (reducers_[index].holds(tensor)) fail(call, ": '", name, "' is shared already");
    }
  }

  Reducer shared(call, group, parameters, options_);
  if (group.device() != device_) {
    fail(call, ": the group is on ", group.device(), ", but the team is on ", device_);
  }
  if (!shared.spans(team())) {
    fail(call, ": the group '", group.name(), "' lacks some ranks of the team '", team().group().name(), "'");
  }

  adopt(call, shared.parameters());
  for (const NamedTensor& parameter : shared.parameters()) {
    team().remove(parameter.tensor);
  }
  reducers_.push_back(std::move(shared));
}

void SyncState::check_unchanged(const char* call) const {
  for (const auto& [named, leaf] : parameters_) {
    if (named.tensor.impl().grad_slot != leaf) {
      fail(call, ": '", named.name, "' was frozen or unfrozen; make a new GradientSync after that");
    }
    if (named.tensor.device() != device_) {
      fail(call, ": '", named.name, "' moved to ", named.tensor.device(), ", but the team is on ", device_);
    }
  }
}

void SyncState::begin_or_continue_step(const char* call) {
  check_unchanged(call);

  const bool continues = step_.is_under_way();
  for (const auto& [named, leaf] : parameters_) {
    const bool is_unreduced = leaf != nullptr && static_cast<const Leaf&>(*leaf).awaits_reduction;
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

void SyncState::on_gradient_complete(Leaf& leaf) {
  if (pass_ == Pass::none) {
    saw_plain_backward_ = true;
    return;
  }

  step_.settle(leaf);
  if (pass_ == Pass::reducing && team().buckets() != nullptr) team().buckets()->mark_complete(leaf);
}

void SyncState::gather_parameters() {
  for (Reducer& reducer : reducers_) {
    if (reducer.buckets() != nullptr) reducer.buckets()->start_gathering_parameters();
  }
  GroupImpl::join();
}

void SyncState::accumulate(const Tensor& loss, Operand count) {
  const char* call = "GradientSync::accumulate";

  begin_or_continue_step(call);
  run(call, Pass::accumulating, loss, count);
}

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
    kernels.elementwise.binary(BinaryOp::divide, buckets->gradients(), buckets->gradients(), count);
  }
}

/// The one whose group holds all ranks that this one has a parameter in common with.
const Reducer& SyncState::widest_reducer(const char* call) const {
  const Reducer& widest = *std::max_element(reducers_.begin(), reducers_.end(), [](auto& a, auto& b) {
    return a.group().size() < b.group().size();
  });

  for (const Reducer& reducer : reducers_) {
    if (widest.spans(reducer)) continue;
    fail(call, ": neither of the groups '", widest.group().name(), "' and '", reducer.group().name(),
         "' holds the other; call share(world, {}) on all ranks to span them all");
  }
  return widest;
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

void SyncState::check_replicas() const {
  std::string lines;
  for (const Reducer& reducer : reducers_) {
    lines += value_mismatches(reducer.group(), reducer.parameters());
  }

  if (!lines.empty()) fail("GradientSync::check_replicas: the replicas have drifted apart:", lines);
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
