#include <algorithm>

#include <tandem/autograd/internal/keep_graph.h>
#include <tandem/autograd/internal/seed_weight.h>
#include <tandem/autograd/record.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
#include <tandem/distributed/parallel/sync/placements.h>
#include <tandem/distributed/parallel/sync/sync_state.h>
#include <tandem/distributed/parallel/sync/weighted_step.h>

namespace tandem::detail {

void WeightedStep::begin(size_t losses) {
  is_open_ = had_gradients_ = false;
  parts_.assign(losses, {WeightedLoss(device_)});
  locals_.reset(losses);

  static const auto adding = std::make_shared<const Action>("no zero_grad before the next");
  for (const Leaf* leaf : leaves_) {
    if (leaf->has_gradient()) leaf->placement().note(adding);
  }
  earlier_steps_.take_from(leaves_);

  for (Leaf* leaf : leaves_) {
    used_flag(*leaf) = {};
  }
}

void WeightedStep::add(Losses losses, bool is_weighted) {
  std::optional<LocalGradients::Watcher> watcher;
  if (is_weighted || losses[0].device_count.defined()) watcher.emplace(locals_);

  for (size_t index = 0; index < losses.size(); ++index) {
    Part& part = parts_[index];
    const KeepGraph for_later_losses(index + 1 < losses.size());

    running_ = {index, losses[index].keeps_gradients};
    part.gradients.give_back_all();
    part.loss.add(losses[index], leaves_, is_weighted);
    if (parts_.size() > 1) part.gradients.take_from(leaves_);
    locals_.collect(index, losses[index].keeps_gradients);
  }

  is_open_ = true;
  had_gradients_ = any_gradient();
  if (locals_.is_empty()) return;

  PooledVector<Tensor> weights;
  for (Part& part : parts_) {
    weights.push_back(is_weighted ? part.loss.weight() : ones({}, {.device = device_}));
  }
  locals_.hand_out(weights);
}

void WeightedStep::settle(Leaf& leaf) {
  for (Part& part : parts_) {
    part.loss.settle(leaf);
  }
}

void WeightedStep::rescale(size_t loss, const Tensor& factor) {
  Part& part = parts_[loss];
  locals_.rescale(loss, factor);

  if (parts_.size() > 1) {
    part.gradients.scale(factor, part.loss.used());
    return part.gradients.give_back_all();
  }

  sum_rows(leaves_);
  PooledVector<Gradient> gradients;
  for (const Leaf* leaf : leaves_) {
    if (leaf->has_gradient()) gradients.push_back(leaf->gradient());
  }
  if (!gradients.empty()) backend(device_).optimizer.scale(gradients, factor);
}

bool WeightedStep::fit_one_pass(Losses losses) const {
  return std::ranges::all_of(losses, [&](const CheckedLoss& one) {
    // A share is no whole number, and would be rounded as the gradient of a bfloat16 loss.
    if (one.loss.defined() && one.loss.dtype() != DType::float32) return false;

    // The shares of several losses could not be divided out of their sum, for a local tensor or for a hook.
    return losses.size() == 1 ||
           (Vertex::Watch::in_process == 0 && !locals_.would_get_gradient_from(one.loss));
  });
}

void WeightedStep::add_share(Losses losses, std::span<const double> totals) {
  const LocalGradients::Watcher watcher(locals_);
  running_ = {};
  run_shares(losses, totals);

  if (locals_.collect(0) && losses.size() > 1) {
    fail("GradientSync::backward: with several losses, a backward pass within a backward function reached a ",
         "tensor that the GradientSync was not given; give it that tensor, or make it an input of the op");
  }
  if (locals_.is_empty()) return;

  PooledVector<Tensor> shares;
  for (size_t index = 0; index < losses.size(); ++index) {
    shares.push_back(full({}, loss(index).host_count() / totals[index], {.device = device_}));
  }
  locals_.hand_out(shares);
}

void WeightedStep::run_shares(Losses losses, std::span<const double> totals) {
  PooledVector<Operand> roots;
  PooledVector<Tensor> seeds;  // undefined for 1, which needs no kernel

  for (size_t index = 0; index < losses.size(); ++index) {
    const auto& [loss, count, device_count, keeps_gradients] = losses[index];
    parts_[index].loss.add_count(count);
    if (!loss.defined() || !loss.requires_grad()) continue;

    roots.emplace_back(loss);
    seeds.push_back(count == totals[index] ? Tensor()
                                           : full(loss.shape(), count / totals[index], loss.options()));
  }

  if (roots.empty()) return;
  if (roots.size() == 1) {
    const SeedWeight weight(seeds[0]);
    return roots[0].tensor().backward(seeds[0]);
  }

  // Stands for the weighted sum of the losses, whose value nobody needs.
  autograd::record("the losses", empty({}, {.device = device_}), roots, [&](autograd::Backward& pass) {
    for (int index = 0; index < std::ssize(roots); ++index) {
      pass.give(index,
                seeds[index].defined() ? seeds[index] : pass.grad().reshape(roots[index].tensor().shape()));
    }
  }).backward();
}

void WeightedStep::flag_gradients() {
  if (parts_.size() > 1) return;  // `rescale` has given each loss's gradients their own flag

  // Without samples, a rank can still get gradients from the others through a gather.
  const bool are_from_others = loss(0).host_count() == 0 && any_gradient();
  const Tensor used = are_from_others ? ones({}, {.device = device_}) : loss(0).used();

  for (Leaf* leaf : leaves_) {
    used_flag(*leaf) = used;
  }
}

Tensor WeightedStep::weight() {
  return parts_.size() == 1 ? loss(0).weight() : ones({}, {.device = device_});
}

void WeightedStep::end() {
  earlier_steps_.give_back_all();
  locals_.reset(0);
  is_open_ = false;

  for (Leaf* leaf : leaves_) {
    Synced::of(*leaf).mark_reduced(*leaf);
  }
}

bool WeightedStep::holds_gradient_of(const Leaf& leaf) const {
  return std::ranges::any_of(parts_, [&](const Part& part) { return part.gradients.holds(leaf); });
}

void WeightedStep::forget(const Leaf& leaf) {
  for (Part& part : parts_) {
    part.gradients.forget(leaf);
  }
}

bool WeightedStep::any_gradient() const {
  return std::ranges::any_of(
      leaves_, [&](const Leaf* leaf) { return leaf->has_gradient() || sync_.holds_gradient_of(*leaf); });
}

bool WeightedStep::is_under_way() const {
  return is_open_ && (!had_gradients_ || any_gradient());
}

}  // namespace tandem::detail
