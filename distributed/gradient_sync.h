#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <vector>

#include <tandem/core/state.h>
#include <tandem/distributed/group.h>

namespace tandem::detail {
class SyncState;
}

namespace tandem::dist {

struct GradientSyncOptions {
  /// Dense gradients are reduced in buckets of about this size while backward goes on. Under NCCL each bucket
  /// is twice the one before, up to eight times this.
  int64_t bucket_bytes = 4 << 20;

  /// What dense gradients travel as. bfloat16 halves the traffic, and keeps 8 bits of each sum.
  DType reduce_dtype = DType::float32;

  /// Each rank keeps optimizer state for an equal slice of the dense parameters, and updates only that. The
  /// optimizer's `step` becomes collective, and `grad()` cannot be read.
  bool shard_optimizer = false;

  /// After a loss or gradient that is NaN or infinite on any rank, the optimizers' step changes nothing on
  /// all of them. The decision stays on the device.
  bool skip_non_finite = false;

  /// Fully sharded data parallelism (FSDP, ZeRO stage 3): each rank keeps an equal slice of the team's
  /// weights too, and of their gradients. Weights are gathered as ops use them, and freed soon after. It
  /// includes `shard_optimizer`, which is all that applies to parameters given to `share`.
  bool shard_parameters = false;
};

/// While one lives, modules that this thread makes put each parameter on the team's device and shard it at
/// once, so that no rank ever holds the whole model. All ranks of the team make the same modules.
///
///   Model make_model(const dist::Group& team) {
///     const dist::ShardedInit sharded(team);
///     return Model();
///   }
class ShardedInit {
 public:
  explicit ShardedInit(const Group& team);
  ~ShardedInit();
  ShardedInit(const ShardedInit&) = delete;
  ShardedInit& operator=(const ShardedInit&) = delete;
};

/// What this rank keeps of a tensor: `nbytes()`, unless it is a fully sharded parameter.
int64_t bytes_held(const Tensor& tensor);

struct SkippedSteps {
  int64_t count = 0;
  std::string causes = {};  ///< "the loss of rank 2 was not finite in 3 steps"
};

/// A mean over this rank's `count` samples. See `GradientSync::backward`.
class CountedLoss {
 public:
  CountedLoss(Tensor loss, const std::convertible_to<Operand> auto& count)
      : loss_(std::move(loss)), count_(count) {}

  const Tensor& loss() const { return loss_; }
  const Operand& count() const { return count_; }

 private:
  Tensor loss_;
  Operand count_;
};

/// The first argument of `backward` and `accumulate`: a loss, or a list of losses with their counts.
struct Losses {
  Losses() = default;
  Losses(const std::convertible_to<Tensor> auto& loss) : only(loss) {}
  Losses(std::initializer_list<CountedLoss> losses) : list(losses) {}
  Losses(const std::vector<CountedLoss>& losses) : list(losses.begin(), losses.end()) {}

  Tensor only;
  detail::PooledVector<CountedLoss> list;
};

/// Gives every rank the gradients that one process would compute from all their data.
///
/// A team's loss is the mean over its ranks' samples, and the objective is the sum of the teams' losses.
///
/// All calls but `accumulate` and `skipped_steps` are collective: the team's ranks, and all that they share
/// with, make them in the same order.
class GradientSync {
 public:
  /// Checks that all ranks list the same parameters, and gives them the values of the team's first rank.
  GradientSync(const Group& team, const NamedTensors& parameters, const GradientSyncOptions& options = {});

  GradientSync(GradientSync&&) noexcept;
  GradientSync& operator=(GradientSync&&) noexcept;
  ~GradientSync();

  /// Makes `parameters` common to all teams in `group`: they get the values of its first rank, and the sum of
  /// the teams' gradients. They may be in the team's own list too. Call it before the first step.
  void share(const Group& group, const NamedTensors& parameters);

  /// Runs backward and reduces. `loss` is the mean over this rank's `count` samples, and `count` is a number
  /// or a tensor of one element. With a count of 0 the loss is ignored, and may be left undefined.
  ///
  /// A team that trains several models gives a list instead. The objective is the sum of the losses, each of
  /// them the mean over its own samples on all the team's ranks. Every rank lists the same losses, if need be
  /// with a count of 0.
  ///
  ///   sync.backward({{cbow_loss, contexts.size()}, {classifier_loss, texts.size()}});
  void backward(const Losses& loss, std::optional<Operand> count = {});

  /// Adds a micro-batch. The step's last one goes to `backward`. Only sharded parameters communicate here.
  void accumulate(const Losses& loss, std::optional<Operand> count = {});

  /// Scales the gradients so that their 2-norm, over this team and all that it shares with, is at most
  /// `max_norm`. Returns the norm before, on the device.
  Tensor clip_grad_norm(double max_norm);

  /// What `skip_non_finite` has skipped so far: the same on all ranks. Waits for the device.
  SkippedSteps skipped_steps() const;

  /// Throws on all holders of a parameter whose copies differ in any bit. Waits for the device.
  void check_replicas() const;

 private:
  detail::UniqueState<detail::SyncState> state_;
};

/// A non-negative hash of the tensors' bits, the same on every device. Waits for the device.
int64_t checksum(const NamedTensors& tensors);

/// Collective. The same, but a table that is sharded over `group` counts whole, though no rank holds it so.
int64_t checksum(const Group& group, const NamedTensors& tensors);

}  // namespace tandem::dist
