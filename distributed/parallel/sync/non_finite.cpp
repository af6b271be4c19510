#include <algorithm>

#include <tandem/autograd/ops.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/fail.h>
#include <tandem/distributed/comm/call.h>
#include <tandem/distributed/comm/group_impl.h>
#include <tandem/distributed/parallel/sync/non_finite.h>
#include <tandem/distributed/parallel/sync/placements.h>
#include <tandem/optim/internal/clipping.h>

namespace tandem::detail {
namespace {

/// Zero times infinity is NaN too.
Tensor is_non_finite(const Tensor& number) {
  return number.detach().reshape({}) * 0 != 0;
}

std::string steps_text(int64_t count) {
  return text(count, count == 1 ? " step" : " steps");
}

}  // namespace

NonFiniteGuard::NonFiniteGuard(dist::Group everyone)
    : everyone_(std::move(everyone)),
      found_(zeros({everyone_.size() + 1}, {.device = everyone_.device()})),
      totals_(zeros(found_.shape(), {.dtype = DType::int64, .device = everyone_.device()})),
      skipped_(zeros({}, totals_.options())) {}

void NonFiniteGuard::note_loss(const CheckedLoss& batch) {
  if (!batch.loss.defined()) return;

  Tensor is_bad = is_non_finite(batch.loss);
  if (batch.device_count.defined()) is_bad = is_bad & (batch.device_count > 0);

  Tensor mine = found_[everyone_.rank()];
  mine += is_bad.to(DType::float32);
}

void NonFiniteGuard::judge_step(std::span<Leaf* const> leaves) {
  const Device device = everyone_.device();
  sum_rows(leaves);

  PooledVector<Gradient> cancelled;
  for (const Leaf* leaf : leaves) {
    if (leaf->has_gradient()) cancelled.push_back(leaf->held_gradient());
  }

  const Tensor shrunk_squares = sum_of_squares(cancelled, device)[1];
  found_[everyone_.size()].copy_(is_non_finite(shrunk_squares));
  everyone_.impl().all_reduce(found_);

  const Tensor is_bad = sum(found_) > 0;
  const Tensor factor = (~is_bad).to(DType::float32);
  totals_ += (found_ > 0).to(DType::int64);
  skipped_ += is_bad.to(DType::int64);

  // The flags that optimizers look at are scaled in the same launch as the gradients. Leaves may share one.
  const size_t first_flag = cancelled.size();
  for (Leaf* leaf : leaves) {
    if (!leaf->has_gradient()) continue;

    Tensor& used = used_flag(*leaf);
    const auto is_its_flag = [&](const Gradient& flag) { return flag.values.is_same(used); };
    if (!used.defined()) {
      used = factor;
    } else if (std::none_of(cancelled.begin() + first_flag, cancelled.end(), is_its_flag)) {
      cancelled.push_back({.values = used});
    }
  }
  if (!cancelled.empty()) backend(device).optimizer.scale(cancelled, factor);
}

dist::SkippedSteps NonFiniteGuard::skipped() const {
  const std::vector<int64_t> totals = totals_.to_vector<int64_t>();
  dist::SkippedSteps skipped = {.count = skipped_.item<int64_t>()};

  for (int index = 0; index <= everyone_.size(); ++index) {
    if (totals[index] == 0) continue;

    const bool is_loss = index < everyone_.size();
    skipped.causes +=
        text(skipped.causes.empty() ? "" : "; ",
             is_loss ? text("the loss of rank ", everyone_.impl().team().ranks[index]) : "a gradient",
             " was not finite in ", steps_text(totals[index]));
  }
  return skipped;
}

}  // namespace tandem::detail
