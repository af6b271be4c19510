#include <array>

#include <tandem/autograd/ops.h>
#include <tandem/autograd/record.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/journal.h>
#include <tandem/core/internal/tensor_impl.h>
#include <tandem/distributed/comm/arguments.h>
#include <tandem/distributed/comm/group_impl.h>
#include <tandem/distributed/gather.h>
#include <tandem/distributed/parallel/open_gathers.h>

namespace tandem::detail {
namespace {

/// What the hosts tell each other before a gather.
struct GatherOffer {
  int64_t rows;
  int32_t wants_gradient;
  int32_t is_recording;
};

bool ops_are_recorded() {
  return is_tracked(empty({0}).requires_grad_());
}

/// Fills in the plan's starts, and returns whether any rank wants a gradient.
bool agree_on_gather(GatherPlan& plan, const Tensor& tensor) {
  const bool is_recording = ops_are_recorded();
  const GatherOffer own = {tensor.size(0), is_tracked(tensor), is_recording};

  PooledVector<GatherOffer> offers(plan.group.size());
  plan.group.impl().all_gather_bytes("gather", offers.data(), &own, sizeof own);

  plan.starts = {0};
  for (const GatherOffer& offer : offers) {
    plan.starts.push_back(plan.starts.back() + offer.rows);
  }

  const auto wanting = std::ranges::find(offers, 1, &GatherOffer::wants_gradient);
  const auto unable = std::ranges::find(offers, 0, &GatherOffer::is_recording);
  if (wanting == offers.end() || unable == offers.end()) return wanting != offers.end();

  const std::vector<int>& ranks = plan.group.impl().team().ranks;
  fail("gather: the tensor of rank ", ranks[wanting - offers.begin()], " requires grad, but rank ",
       ranks[unable - offers.begin()], " is under NoGrad");
}

Tensor rows_of_rank(const GatherPlan& plan, const Tensor& whole, int rank) {
  return whole.slice(0, plan.starts[rank], plan.starts[rank + 1]);
}

Tensor gather_parts(const GatherPlan& plan, const Tensor& own) {
  Tensor whole = empty(with_rows(own, plan.starts.back()), own.options());

  PooledVector<Parcel> sends;
  PooledVector<Parcel> receives;
  for (int peer = 0; peer < plan.group.size(); ++peer) {
    sends.push_back({peer, own});
    receives.push_back({peer, rows_of_rank(plan, whole, peer)});
  }

  plan.group.impl().exchange_parts("gather", own.dtype(), with_rows(own, -1), sends, receives);
  return whole;
}

/// A reduce-scatter of unequal parts. The sum is made here, so its order does not depend on the transport.
Tensor sum_own_part(const GatherPlan& plan, const Tensor& whole) {
  const dist::Group& group = plan.group;

  Shape shape = rows_of_rank(plan, whole, group.rank()).shape();
  shape.insert(shape.begin(), group.size());
  const Tensor parts = empty(shape, whole.options());

  PooledVector<Parcel> sends;
  PooledVector<Parcel> receives;
  for (int peer = 0; peer < group.size(); ++peer) {
    sends.push_back({peer, rows_of_rank(plan, whole, peer)});
    receives.push_back({peer, parts[peer]});
  }

  group.impl().exchange_parts("the backward of gather", whole.dtype(), whole.shape(), sends, receives);
  return sum(parts, {0});
}

Tensor gather_backward(const GatherPlan& plan, const Tensor& gradient) {
  close_gather(plan);
  if (!plan.device_count.defined()) return sum_own_part(plan, gradient.contiguous());

  // With a count of 0 this rank's loss may be 0/0, and must not reach the others. What theirs gives it
  // counts.
  Tensor own = sum_own_part(plan, where(plan.device_count > 0, gradient, 0).contiguous());
  const Tensor got_any = sum((own != 0).to(DType::float32)) > 0;

  plan.keeps_gradients.copy_(where(got_any, 1, plan.keeps_gradients));
  return own;
}

}  // namespace
}  // namespace tandem::detail

namespace tandem::dist {

Gathered gather(const Group& group, const Tensor& tensor) {
  using namespace detail;

  refuse_recomputation("gather");
  const Tensor own = checked_rows("gather", group, tensor);
  if (group.size() == 1) return {tensor.clone(), 0};

  const auto plan = std::allocate_shared<GatherPlan>(PooledAllocator<GatherPlan>(), GatherPlan{group});
  const bool has_backward = agree_on_gather(*plan, tensor);

  const Tensor whole = gather_parts(*plan, own);
  const int64_t offset = plan->starts[group.rank()];
  if (!has_backward) return {whole, offset};

  // A rank that wants no gradient still owes the others theirs.
  const Tensor anchor = empty({0}).requires_grad_();
  const auto backward = [plan](autograd::Backward& pass) {
    pass.give(0, gather_backward(*plan, pass.grad(0)));
  };
  const auto [values, handle] =
      autograd::record("gather", std::array{whole, empty({0})}, {tensor, anchor}, backward);

  close_unused_gathers(group);
  keep_open({plan, values.impl().grad_slot, handle});
  return {values, offset};
}

}  // namespace tandem::dist
