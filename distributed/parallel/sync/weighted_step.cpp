#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include <tandem/autograd/ops.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/fail.h>
#include <tandem/distributed/parallel/sync/placements.h>
#include <tandem/distributed/parallel/sync/weighted_step.h>

namespace tandem::detail {
namespace {

void check_loss(const char* call, const Tensor& loss, Device device) {
  if (!loss.defined()) fail(call, ": the loss is undefined, which only a count of 0 allows");
  if (loss.numel() != 1)
    fail(call, ": the loss has shape ", loss.shape(), ", but must be one number, a mean");
  if (loss.device() != device)
    fail(call, ": the loss is on ", loss.device(), ", but the team is on ", device);
}

Tensor copy_if_defined(const Tensor& tensor) {
  return tensor.defined() ? tensor.clone() : tensor;
}

}  // namespace

void SetAside::take_from(std::span<Leaf* const> leaves) {
  entries_.clear();

  for (Leaf* leaf : leaves) {
    if (!leaf->has_gradient()) continue;

    entries_.push_back({.leaf = leaf,
                        .dense = copy_if_defined(leaf->dense()),
                        .rows = leaf->rows(),
                        .used = copy_if_defined(used_flag(*leaf))});
    leaf->zero_grad();
  }
}

void SetAside::give_back(Leaf& leaf) {
  for (Entry& entry : entries_) {
    if (entry.leaf == &leaf) give_back(entry);
  }
}

void SetAside::give_back_all() {
  for (Entry& entry : entries_) {
    if (entry.leaf != nullptr) give_back(entry);
  }
  entries_.clear();
}

void SetAside::give_back(Entry& entry) {
  Leaf& leaf = *std::exchange(entry.leaf, nullptr);
  Tensor& used = used_flag(leaf);

  // A gradient without a flag is used for certain.
  if (!leaf.has_gradient() || !entry.used.defined()) {
    used = entry.used;
  } else if (used.defined()) {
    used = used + entry.used;
  }

  if (entry.dense.defined()) {
    leaf.receive(entry.dense);
  } else {
    leaf.receive(entry.rows);
  }
}

void WeightedStep::begin(std::span<Leaf* const> leaves) {
  *this = WeightedStep(device_, has_teammates_);
  leaves_ = leaves;

  earlier_steps_.take_from(leaves_);
  set_used_flags({});
}

void WeightedStep::backward(const char* call, const Tensor& loss, Operand count, bool is_last) {
  if (count.is_tensor() && !count.tensor().defined()) fail(call, ": the count is an undefined tensor");
  if (count.is_tensor() && count.tensor().numel() != 1) {
    fail(call, ": the count has shape ", count.tensor().shape(), ", but must be one number");
  }

  is_weighted_ = has_teammates_ || is_open_ || !is_last;

  if (count.is_tensor() && count.tensor().device().is_cuda()) {
    check_loss(call, loss, device_);
    backward_with_device_count(loss, count.tensor().detach().to(device_).to(DType::float32).reshape({}));
  } else {
    const double number = count.is_tensor() ? count.tensor().item() : count.number();
    if (!std::isfinite(number) || number < 0)
      fail(call, ": the count is ", number, ", but must be 0 or more");

    if (number > 0) {
      check_loss(call, loss, device_);
      backward_with_host_count(loss, number);
    }
  }

  is_open_ = true;
  had_gradients_ = any_gradient();

  if (is_last && has_device_count_ && !has_host_samples_) set_used_flags(weight_);
}

void WeightedStep::set_used_flags(const Tensor& flag) const {
  for (Leaf* leaf : leaves_) {
    used_flag(*leaf) = flag;
  }
}

void WeightedStep::backward_with_host_count(const Tensor& loss, double count) {
  has_host_samples_ = true;
  if (!is_weighted_) return loss.backward();

  const Tensor on_device = full({}, count, {.device = device_});
  add_weight(on_device);
  propagate(loss, on_device);
}

/// The host cannot skip this pass when the count is 0, and the loss may then be 0/0. So its gradients are
/// kept apart from those of earlier micro-batches until `settle` has dealt with that.
void WeightedStep::backward_with_device_count(const Tensor& loss, const Tensor& count) {
  has_device_count_ = true;
  add_weight(count);

  earlier_batches_.take_from(leaves_);
  has_samples_ = (count > 0).to(DType::float32);

  if (is_weighted_) {
    propagate(loss, count);
  } else {
    loss.backward();
  }

  has_samples_ = {};
  earlier_batches_.give_back_all();
}

void WeightedStep::add_weight(const Tensor& count) {
  // The caller may change its count tensor before the optimizer reads the flags.
  weight_ = weight_.defined() ? weight_ + count : has_device_count_ ? count.clone() : count;
}

void WeightedStep::propagate(const Tensor& loss, const Tensor& count) const {
  // One part of a batch may reach no parameter, and its samples still count.
  if (loss.requires_grad()) loss.backward(count.to(loss.dtype()).reshape(loss.shape()));
}

void WeightedStep::settle(Leaf& leaf) {
  if (!has_samples_.defined()) return;

  if (leaf.has_gradient()) {
    const Gradient gradient = leaf.gradient();
    backend(device_).optimizer.scale({&gradient, 1}, has_samples_);
  }

  // Rows of zeros would still move under a lazy optimizer, so their ids become RowSparse::unused.
  if (const RowSparse& rows = leaf.rows(); rows.defined()) {
    leaf.replace_rows({(rows.ids + 1) * has_samples_.to(DType::int64) - 1, rows.values});
  }

  earlier_batches_.give_back(leaf);
}

void WeightedStep::end() {
  earlier_steps_.give_back_all();
  is_open_ = false;

  for (Leaf* leaf : leaves_) {
    Replicated::of(*leaf).mark_reduced(*leaf);
  }
}

bool WeightedStep::any_gradient() const {
  return std::any_of(leaves_.begin(), leaves_.end(), [](const Leaf* leaf) { return leaf->has_gradient(); });
}

bool WeightedStep::is_under_way() const {
  return is_open_ && (!had_gradients_ || any_gradient());
}

const Tensor& WeightedStep::weight() {
  if (!weight_.defined()) weight_ = full({}, has_host_samples_ ? 1 : 0, {.device = device_});
  return weight_;
}

Tensor WeightedStep::divisor(const Tensor& total) const {
  return has_host_samples_ ? total : maximum(total, std::numeric_limits<float>::min());
}

}  // namespace tandem::detail
