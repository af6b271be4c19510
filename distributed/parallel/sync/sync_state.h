#pragma once

#include <optional>
#include <vector>

#include <tandem/distributed/parallel/shards/sharded_gradients.h>
#include <tandem/distributed/parallel/sync/non_finite.h>
#include <tandem/distributed/parallel/sync/reducer.h>
#include <tandem/distributed/parallel/sync/table_traffic.h>
#include <tandem/distributed/parallel/sync/update_check.h>
#include <tandem/distributed/parallel/sync/weighted_step.h>

namespace tandem::detail {

/// A GradientSync's parameters and groups, which sync_state.cpp sets up. The step is in gradient_sync.cpp.
class SyncState {
 public:
  SyncState(const dist::Group& team, const NamedTensors& parameters,
            const dist::GradientSyncOptions& options);
  ~SyncState();
  SyncState(const SyncState&) = delete;
  SyncState& operator=(const SyncState&) = delete;

  void share(const dist::Group& group, const NamedTensors& parameters);
  void accumulate(std::span<const dist::CountedLoss> losses);
  void backward(std::span<const dist::CountedLoss> losses);
  Tensor clip_grad_norm(double max_norm);
  dist::SkippedSteps skipped_steps() const { return guard_ ? guard_->skipped() : dist::SkippedSteps(); }
  void check_replicas() const;

  // For the placements of its parameters.

  void on_gradient_ready(Leaf& leaf);
  void after_zero_grad(const Leaf& leaf);
  bool holds_gradient_of(const Leaf& leaf) const;
  void gather_parameters();

  ShardedGradients& shards() { return *shards_; }
  void send_sharded_gradient(const Leaf& leaf);
  void forget_sharded_gradient(const Leaf& leaf);

 private:
  enum class Pass { none, accumulating, reducing };
  class InCall;

  Reducer& team() { return reducers_.front(); }
  void adopt(const char* call, const NamedTensors& parameters);
  void adopt_unfrozen(const char* call);
  void shard_team_parameters();
  void check_is_free(const char* call, const NamedTensor& parameter);
  void check_sharded_table(const char* call, const NamedTensor& table);
  void check_devices(const char* call) const;
  void plan();
  void check_updates_of(const dist::Group& holders, const NamedTensors& parameters);
  void list_trained_leaves();
  void check_use_of_fetched_rows(const char* call, const Tensor& loss) const;
  const dist::Group& widest_group(const char* call) const;

  PooledVector<CheckedLoss> begin_or_continue_step(const char* call,
                                                   std::span<const dist::CountedLoss> losses);
  void backward_with_totals(WeightedStep::Losses losses);
  void divide_by_team_count();
  bool may_overlap() const;

  Device device_;
  dist::GradientSyncOptions options_;

  // A parameter is trained from when it is first seen to require grad. While it is frozen after that, it
  // counts as unused on this rank.

  NamedTensors parameters_;    ///< Those that are trained.
  std::vector<Leaf*> leaves_;  ///< Theirs.
  NamedTensors frozen_;        ///< The others.
  NamedTensors sharded_tables_;
  NamedTensors unplanned_tables_;

  std::vector<Reducer> reducers_;  ///< The team's, then one for each call of `share`.
  TableTraffic tables_;
  std::optional<ShardedGradients> shards_;
  std::optional<NonFiniteGuard> guard_;
  std::vector<std::shared_ptr<UpdateCheck>> update_checks_;  ///< Graphs refer to them too.

  std::vector<std::shared_ptr<Leaf>> fetched_;  ///< The rows of sharded tables that this step may train.
  std::vector<Leaf*> trained_;                  ///< `leaves_`, and those.
  WeightedStep step_;

  Pass pass_ = Pass::none;
  bool has_begun_ = false;
  bool is_planned_ = false;
  bool saw_plain_backward_ = false;

  int64_t calls_before_backward_ = 0;
  bool backward_communicates_ = false;
};

}  // namespace tandem::detail
