#include <algorithm>
#include <functional>

#include <tandem/autograd/internal/node.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/fail.h>
#include <tandem/distributed/comm/group_impl.h>
#include <tandem/distributed/parallel/open_gathers.h>

namespace tandem::detail {
namespace {

/// Oldest first.
std::vector<OpenGather>& open_gathers() {
  thread_local std::vector<OpenGather> gathers;
  return gathers;
}

bool is_on(const OpenGather& gather, const dist::Group& group) {
  return &gather.plan->group.impl() == &group.impl();
}

/// Whether `holds(gather)` on any rank, for each of the group's open gathers, which are alike on its ranks.
template <class Predicate>
PooledVector<uint8_t> on_any_rank(const dist::Group& group, const Predicate& holds) {
  PooledVector<uint8_t> answers;
  for (const OpenGather& gather : open_gathers()) {
    if (is_on(gather, group)) answers.push_back(holds(gather));
  }

  if (!answers.empty())
    group.impl().combine_numbers("the gathers that await backward", answers, std::bit_or());
  return answers;
}

/// In the order of their oldest gathers, which all ranks see alike.
PooledVector<dist::Group> groups_with_gathers() {
  PooledVector<dist::Group> groups;
  for (const OpenGather& gather : open_gathers()) {
    const auto has_it = [&](const dist::Group& group) { return is_on(gather, group); };
    if (std::ranges::none_of(groups, has_it)) groups.push_back(gather.plan->group);
  }
  return groups;
}

bool is_within(const dist::Group& group, const dist::Group& team) {
  return std::ranges::includes(team.impl().team().ranks, group.impl().team().ranks);
}

/// Marks and returns the gathers that `loss` leads to on any rank.
PooledVector<OpenGather> find_due(const char* call, const dist::Group& team, const Tensor& loss) {
  const VertexSet behind = vertices_behind(loss);
  const auto is_behind = [&](const OpenGather& gather) {
    return behind.contains(gather.result.lock().get());
  };

  // Another team's gradients are weighted by another count.
  for (const OpenGather& gather : open_gathers()) {
    if (is_within(gather.plan->group, team) || !is_behind(gather)) continue;
    fail(call, ": the loss depends on a gather on '", gather.plan->group.name(),
         "', which has ranks outside the team '", team.name(), "'");
  }

  PooledVector<OpenGather> due;
  for (const dist::Group& group : groups_with_gathers()) {
    if (!is_within(group, team)) continue;

    const PooledVector<uint8_t> are_due = on_any_rank(group, is_behind);
    auto is_due = are_due.begin();

    for (OpenGather& gather : open_gathers()) {
      if (!is_on(gather, group) || *is_due++ == 0) continue;

      gather.is_due = true;
      due.push_back(gather);
    }
  }
  return due;
}

/// Stands for the loss, whose value backward does not need.
Tensor leading_to(std::span<const OpenGather> gathers, const CheckedLoss& loss, Device device) {
  PooledVector<Operand> inputs = {loss.loss};
  PooledVector<std::shared_ptr<GatherPlan>> plans;

  for (const OpenGather& gather : gathers) {
    inputs.emplace_back(gather.handle);
    plans.push_back(gather.plan);
  }

  // Losses may share a gather, so it learns the count only as a loss's pass begins.
  const auto backward = [plans, count = loss.device_count,
                         keeps = loss.keeps_gradients](autograd::Backward& pass) {
    pass.give(0, pass.grad());

    for (int handle = 1; const auto& plan : plans) {
      plan->device_count = count;
      plan->keeps_gradients = keeps;
      pass.give(handle++, empty({0}));
    }
  };

  const Tensor value = loss.loss.defined() ? loss.loss.detach() : empty({}, {.device = device});
  return autograd::record("the loss", value, inputs, backward);
}

}  // namespace

void keep_open(OpenGather gather) {
  open_gathers().push_back(std::move(gather));
}

void close_gather(const GatherPlan& plan) {
  std::erase_if(open_gathers(), [&](const OpenGather& gather) { return gather.plan.get() == &plan; });
}

void close_unused_gathers(const dist::Group& group) {
  const PooledVector<uint8_t> are_held =
      on_any_rank(group, [](const OpenGather& gather) { return !gather.result.expired(); });
  auto is_held = are_held.begin();

  std::erase_if(open_gathers(),
                [&](const OpenGather& gather) { return is_on(gather, group) && *is_held++ == 0; });
}

void lead_to_gathers(const char* call, const dist::Group& team, std::span<CheckedLoss> losses) {
  for (const dist::Group& group : groups_with_gathers()) {
    if (is_within(group, team)) close_unused_gathers(group);
  }
  for (OpenGather& gather : open_gathers()) {
    gather.is_due = false;
  }
  if (open_gathers().empty()) return;

  for (CheckedLoss& loss : losses) {
    const PooledVector<OpenGather> due = find_due(call, team, loss.loss);
    if (!due.empty()) loss.loss = leading_to(due, loss, team.device());
  }
}

bool gathers_are_due() {
  return std::ranges::any_of(open_gathers(), &OpenGather::is_due);
}

}  // namespace tandem::detail
