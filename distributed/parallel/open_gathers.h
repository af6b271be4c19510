#pragma once

#include <memory>
#include <span>

#include <tandem/core/internal/grad_slot.h>
#include <tandem/distributed/parallel/sync/weighted_loss.h>

// A gather's backward is collective, so if one rank's loss leads to it, all ranks must run it: also one that
// has no loss, and has let go of the result. For that, a thread keeps each gather until its backward has run,
// or the result is gone on all ranks.
namespace tandem::detail {

/// What a gather's backward needs.
struct GatherPlan {
  dist::Group group;
  PooledVector<int64_t> starts = {};  ///< Of each rank's rows, and the end of the last.

  // From the loss of the pass under way, if its count is on the GPU: see CheckedLoss.
  Tensor device_count = {};
  Tensor keeps_gradients = {};
};

struct OpenGather {
  std::shared_ptr<GatherPlan> plan;
  std::weak_ptr<GradSlot> result;

  /// An empty second result, through which a loss can lead to the gather without adding to its gradient.
  Tensor handle;
  bool is_due = false;  ///< In the backward that is about to run.
};

void keep_open(OpenGather gather);
void close_gather(const GatherPlan& plan);

/// Lets go of the group's gathers whose results no rank holds any more. Collective, if it has open ones.
void close_unused_gathers(const dist::Group& group);

/// Makes each of `losses` lead to the gathers that it leads to on any rank. An undefined one may become
/// defined. Collective for the groups within `team` that have open gathers.
void lead_to_gathers(const char* call, const dist::Group& team, std::span<CheckedLoss> losses);

/// Whether any of those has yet to run its backward. Until then no other collective may start, since the
/// ranks' graphs, and with them the moments, may differ.
bool gathers_are_due();

}  // namespace tandem::detail
