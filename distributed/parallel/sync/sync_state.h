#pragma once

#include <optional>
#include <vector>

#include <tandem/distributed/parallel/sync/non_finite.h>
#include <tandem/distributed/parallel/sync/reducer.h>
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
  void accumulate(const Tensor& loss, Operand count);
  void backward(const Tensor& loss, Operand count);
  Tensor clip_grad_norm(double max_norm);
  dist::SkippedSteps skipped_steps() const { return guard_ ? guard_->skipped() : dist::SkippedSteps(); }
  void check_replicas() const;

  // For the placements of its parameters.

  void on_gradient_ready(Leaf& leaf);
  void gather_parameters();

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

}  // namespace tandem::detail
