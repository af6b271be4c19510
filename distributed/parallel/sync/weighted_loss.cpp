#include <cmath>
#include <limits>

#include <tandem/autograd/internal/seed_weight.h>
#include <tandem/autograd/ops.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/fail.h>
#include <tandem/distributed/parallel/sync/weighted_loss.h>

namespace tandem::detail {

CheckedLoss::CheckedLoss(const char* call, const dist::CountedLoss& given, Device device)
    : loss(given.loss()) {
  const Operand& count = given.count();

  if (count.is_tensor() && !count.tensor().defined()) fail(call, ": the count is an undefined tensor");
  if (count.is_tensor() && count.tensor().numel() != 1) {
    fail(call, ": the count has shape ", count.tensor().shape(), ", but must be one number");
  }

  if (count.is_tensor() && count.tensor().device().is_cuda()) {
    device_count = count.tensor().detach().to(device).to(DType::float32).reshape({});
    keeps_gradients = (device_count > 0).to(DType::float32);
  } else {
    host_count = count.is_tensor() ? count.tensor().item() : count.number();
    if (!std::isfinite(host_count) || host_count < 0)
      fail(call, ": the count is ", host_count, ", but must be 0 or more");

    if (host_count == 0) {
      loss = {};
      return;
    }
  }

  if (!loss.defined()) fail(call, ": the loss is undefined, which only a count of 0 allows");
  if (loss.numel() != 1)
    fail(call, ": the loss has shape ", loss.shape(), ", but must be one number, a mean");
  if (loss.device() != device)
    fail(call, ": the loss is on ", loss.device(), ", but the team is on ", device);
}

void WeightedLoss::add(const CheckedLoss& batch, std::span<Leaf* const> leaves, bool is_weighted) {
  if (batch.device_count.defined()) return add_with_device_count(batch, leaves, is_weighted);
  if (!batch.loss.defined()) return;

  add_count(batch.host_count);
  if (!is_weighted) return batch.loss.backward();

  propagate(batch.loss, full({}, batch.host_count, {.device = device_}), is_weighted);
}

/// The host cannot skip this pass when the count is 0, and the loss may then be 0/0. So its gradients are
/// kept apart from those of earlier micro-batches until `settle` has dealt with that.
void WeightedLoss::add_with_device_count(const CheckedLoss& batch, std::span<Leaf* const> leaves,
                                         bool is_weighted) {
  has_device_count_ = true;
  earlier_batches_.take_from(leaves);
  has_samples_ = batch.keeps_gradients;

  propagate(batch.loss, batch.device_count, is_weighted);

  has_samples_ = {};
  earlier_batches_.give_back_all();
}

void WeightedLoss::propagate(const Tensor& loss, const Tensor& count, bool is_weighted) {
  // The caller may change its count tensor before the optimizer reads the flags.
  weight_ = weight_.defined() ? weight_ + count : has_device_count_ ? count.clone() : count;
  if (!is_weighted) return loss.backward();

  const SeedWeight weight(count);

  // One part of a batch may reach no parameter, and its samples still count.
  if (loss.requires_grad()) loss.backward(count.to(loss.dtype()).reshape(loss.shape()));
}

void WeightedLoss::settle(Leaf& leaf) {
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

double WeightedLoss::host_count() const {
  return has_device_count_ ? std::numeric_limits<double>::quiet_NaN() : host_count_;
}

const Tensor& WeightedLoss::weight() {
  if (!weight_.defined()) weight_ = full({}, host_count_ > 0 ? 1 : 0, {.device = device_});
  return weight_;
}

Tensor WeightedLoss::divisor(const Tensor& total) const {
  return host_count_ > 0 ? total : maximum(total, std::numeric_limits<float>::min());
}

}  // namespace tandem::detail
