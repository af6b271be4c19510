// A data-parallel step, in the order in which its collectives go out:
//
//   1. With tables, sharded parameters or several losses, the team sums its counts first, so that backward
//      makes each rank's share of the means. Otherwise backward is weighted by count, and the counts ride in
//      the last bucket.
//   2. Backward. The team's buckets or blocks are summed meanwhile, and each group's tables go out in one
//      exchange.
//   3. If the counts rode in the last bucket, every gradient is divided by their sum.
//   4. For each call of `share`, its buckets are summed.
//   5. Every few steps, the hosts compare how they have updated the parameters.
//   6. With `shard_optimizer`, the optimizer's step gathers each bucket's parameters, in the same order.

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <functional>

#include <tandem/autograd/ops.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/elementwise.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/replay.h>
#include <tandem/distributed/comm/arguments.h>
#include <tandem/distributed/comm/group_impl.h>
#include <tandem/distributed/gradient_sync.h>
#include <tandem/distributed/parallel/open_gathers.h>
#include <tandem/distributed/parallel/sync/placements.h>
#include <tandem/distributed/parallel/sync/sync_state.h>
#include <tandem/optim/internal/clipping.h>

namespace tandem::detail {

/// Tells what happens to gradients inside `accumulate` and `backward` from what the user does to them.
class SyncState::InCall {
 public:
  explicit InCall(Pass& pass) : pass_(pass) { pass_ = Pass::accumulating; }
  ~InCall() { pass_ = Pass::none; }
  InCall(const InCall&) = delete;
  InCall& operator=(const InCall&) = delete;

 private:
  Pass& pass_;
};

void SyncState::backward(std::span<const dist::CountedLoss> given) {
  const InCall in_call(pass_);
  const PooledVector<CheckedLoss> losses = begin_or_continue_step("GradientSync::backward", given);

  if (!is_planned_) plan();
  for (Reducer& reducer : reducers_) {
    for (Buckets& buckets : reducer.all_buckets()) {
      buckets.reset();
    }
  }
  calls_before_backward_ = public_calls();
  tables_.begin(team().buckets(), may_overlap() && !losses[0].device_count.defined());

  const bool is_weighted = team().group().size() > 1 || step_.is_open();
  const bool totals_come_first = losses.size() > 1 || shards_ || (is_weighted && !tables_.is_empty());

  if (totals_come_first) {
    backward_with_totals(losses);
  } else {
    pass_ = Pass::reducing;
    step_.add(losses, is_weighted);
  }
  backward_communicates_ |= public_calls() != calls_before_backward_;
  step_.flag_gradients();
  tables_.send();
  if (shards_) shards_->finish(*this);

  for (Reducer& reducer : reducers_) {
    for (Buckets& buckets : reducer.all_buckets()) {
      buckets.finish(step_.weight());
    }
    if (&reducer == &team() && is_weighted && !totals_come_first) divide_by_team_count();
  }
  tables_.finish(team().group());
  step_.end();

  fetched_.clear();
  trained_ = leaves_;
  if (guard_) guard_->judge_step(leaves_);

  for (const std::weak_ptr<UpdateCheck> check : update_checks_) {
    in_every_run([check] {
      if (const auto alive = check.lock()) alive->step();
    });
  }
}

void SyncState::accumulate(std::span<const dist::CountedLoss> given) {
  const InCall in_call(pass_);
  step_.add(begin_or_continue_step("GradientSync::accumulate", given), /*is_weighted=*/true);
}

PooledVector<CheckedLoss> SyncState::begin_or_continue_step(const char* call,
                                                            std::span<const dist::CountedLoss> given) {
  check_devices(call);
  adopt_unfrozen(call);

  const bool continues = step_.is_under_way();
  for (const auto& [name, tensor] : parameters_) {
    const Leaf& leaf = *leaf_of(tensor);
    if ((continues && !saw_plain_backward_) || !leaf.placement().awaits_reduction(leaf)) continue;

    fail(call, ": '", name, "' holds a gradient from a plain backward, which has no count; use ",
         "accumulate for micro-batches, or call zero_grad");
  }

  if (continues && given.size() != step_.losses()) {
    fail(call, ": this micro-batch has ", given.size(), " losses, but the step's earlier ones had ",
         step_.losses());
  }

  PooledVector<CheckedLoss> losses;
  for (const dist::CountedLoss& loss : given) {
    losses.emplace_back(call, loss, device_);
  }

  list_trained_leaves();
  for (const CheckedLoss& loss : losses) {
    check_use_of_fetched_rows(call, loss.loss);
  }

  has_begun_ = true;
  saw_plain_backward_ = false;

  if (!continues) {
    step_.begin(losses.size());
    if (shards_) shards_->begin_step();
    if (options_.skip_non_finite && !guard_) guard_.emplace(widest_group(call));
    if (guard_) guard_->begin_step();
  }

  for (const CheckedLoss& loss : losses) {
    if (guard_) guard_->note_loss(loss);
  }

  lead_to_gathers(call, team().group(), losses);
  return losses;
}

/// The hosts sum the counts that they know. A graph keeps the result, as it keeps the counts themselves.
void SyncState::backward_with_totals(WeightedStep::Losses losses) {
  GroupImpl& teammates = team().group().impl();
  const size_t count = losses.size();

  PooledVector<double> totals;
  for (size_t index = 0; index < count; ++index) {
    totals.push_back(step_.loss(index).host_count() +
                     (losses[index].device_count.defined() ? NAN : losses[index].host_count));
  }

  // All ranks weight their passes alike, since gathers mix their gradients.
  totals.push_back(!step_.fit_one_pass(losses));

  // Ranks whose lists differ learn so from the name. A steady step allocates nothing, not even for that.
  char call[64];
  std::snprintf(call, sizeof call, "GradientSync::backward of %zu loss%s", count, count == 1 ? "" : "es");
  teammates.combine_numbers(call, totals, std::plus());

  const auto is_on_device = [](double total) { return std::isnan(total); };
  const bool takes_one_pass = std::ranges::none_of(totals, is_on_device) && totals.back() == 0;

  if (!takes_one_pass) step_.add(losses, /*is_weighted=*/true);

  for (size_t index = 0; index < count && (step_.is_open() || shards_); ++index) {
    WeightedLoss& loss = step_.loss(index);
    const Tensor total =
        is_on_device(totals[index]) ? loss.weight().clone() : full({}, totals[index], {.device = device_});

    if (is_on_device(totals[index])) teammates.all_reduce(total);
    const Tensor factor = 1 / loss.divisor(total);

    if (step_.is_open()) step_.rescale(index, factor);
    if (shards_) shards_->rescale(index, factor);
  }
  if (!takes_one_pass) return;

  pass_ = Pass::reducing;
  step_.add_share(losses, totals);
}

void SyncState::on_gradient_ready(Leaf& leaf) {
  if (pass_ == Pass::none) {
    saw_plain_backward_ = true;
    return;
  }

  step_.settle(leaf);
  if (pass_ != Pass::reducing) return;

  if (team().buckets() != nullptr) team().buckets()->mark_complete(leaf, may_overlap());
  tables_.on_gradient_ready(leaf, leaves_);
}

/// Ranks whose graphs differ reach a backward function's own collectives at different places among ours.
bool SyncState::may_overlap() const {
  return !gathers_are_due() && !backward_communicates_ && public_calls() == calls_before_backward_;
}

void SyncState::after_zero_grad(const Leaf& leaf) {
  if (pass_ == Pass::none) step_.forget(leaf);
}

bool SyncState::holds_gradient_of(const Leaf& leaf) const {
  return step_.holds_gradient_of(leaf) || (shards_ && shards_->has_sent(leaf));
}

void SyncState::send_sharded_gradient(const Leaf& leaf) {
  if (pass_ != Pass::none)
    shards_->on_gradient_ready(leaf, step_.running().loss, step_.running().has_samples);
}

void SyncState::forget_sharded_gradient(const Leaf& leaf) {
  if (pass_ == Pass::none) shards_->forget(leaf);
}

void SyncState::divide_by_team_count() {
  const std::list<Buckets>& all_buckets = team().all_buckets();
  const Tensor count =
      step_.loss(0).divisor(all_buckets.empty() ? step_.weight() : all_buckets.front().total_weight());

  sum_rows(leaves_);
  PooledVector<Gradient> others;
  for (const Leaf* leaf : leaves_) {
    const auto holds_it = [&](const Buckets& buckets) { return buckets.holds(*leaf); };
    if (leaf->has_gradient() && std::ranges::none_of(all_buckets, holds_it))
      others.push_back(leaf->gradient());
  }

  if (!others.empty()) backend(device_).optimizer.scale(others, 1 / count);
  for (const Buckets& buckets : all_buckets) {
    compute_into(buckets.gradients(), MapOp::divide, buckets.gradients(), count);
  }
}

Tensor SyncState::clip_grad_norm(double max_norm) {
  const dist::Group& everyone = widest_group("GradientSync::clip_grad_norm");
  sum_rows(leaves_);

  // A parameter that was frozen from the start may hold a gradient from before.
  const auto is_trained = [this](const Leaf& leaf) { return belongs_to(leaf, *this); };

  PooledVector<Gradient> all = gradients_to_clip(sharded_tables_);
  PooledVector<Gradient> counted_here = all;

  for (const Reducer& reducer : reducers_) {
    const PooledVector<Gradient> held = gradients_to_clip(reducer.parameters(), is_trained);
    const PooledVector<Gradient> counted = gradients_to_clip(reducer.counted_parameters(), is_trained);

    all.insert(all.end(), held.begin(), held.end());
    counted_here.insert(counted_here.end(), counted.begin(), counted.end());
  }

  // A lone team's replicas are identical, so each can compute the whole norm unless it has only a part.
  const bool is_lone_team =
      everyone.size() == team().group().size() && !options_.shard_optimizer && sharded_tables_.empty();
  const Tensor squares = sum_of_squares(is_lone_team ? all : counted_here, device_);
  if (!is_lone_team) everyone.impl().all_reduce(squares);

  static const auto clipping = std::make_shared<const Action>("clip_grad_norm", "max_norm");
  for (const Leaf* leaf : leaves_) {
    if (leaf->has_gradient()) leaf->placement().note(clipping, max_norm);
  }
  return clip_to_norm(std::move(all), squares, max_norm);
}

void SyncState::gather_parameters() {
  for (Reducer& reducer : reducers_) {
    for (Buckets& buckets : reducer.all_buckets()) {
      buckets.start_gathering_parameters();
    }
  }
  GroupImpl::join();
}

}  // namespace tandem::detail

namespace tandem::dist {
namespace {

detail::PooledVector<CountedLoss> with_counts(const char* call, const Losses& losses,
                                              const std::optional<Operand>& count) {
  if (count && !losses.list.empty())
    detail::fail(call, ": the losses of a list have their counts in the list");
  if (count) return {{losses.only, *count}};

  if (losses.list.empty())
    detail::fail(call, ": give a loss and the count of its samples, or a list of such pairs");
  return losses.list;
}

}  // namespace

GradientSync::GradientSync(const Group& team, const NamedTensors& parameters,
                           const GradientSyncOptions& options)
    : state_(std::make_unique<detail::SyncState>(team, parameters, options)) {}

GradientSync::GradientSync(GradientSync&&) noexcept = default;
GradientSync& GradientSync::operator=(GradientSync&&) noexcept = default;
GradientSync::~GradientSync() = default;

void GradientSync::share(const Group& group, const NamedTensors& parameters) {
  state_->share(group, parameters);
}

void GradientSync::backward(const Losses& loss, std::optional<Operand> count) {
  state_->backward(with_counts("GradientSync::backward", loss, count));
}

void GradientSync::accumulate(const Losses& loss, std::optional<Operand> count) {
  state_->accumulate(with_counts("GradientSync::accumulate", loss, count));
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
