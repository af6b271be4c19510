#include <limits>
#include <utility>

#include <tandem/autograd/ops.h>
#include <tandem/autograd/record.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
#include <tandem/distributed/parallel/pipeline/chain.h>
#include <tandem/distributed/parallel/pipeline/schedule.h>

namespace tandem::detail {

StageSchedule::StageSchedule(const dist::Group& chain, const dist::Group& replicas, dist::GradientSync& sync,
                             const dist::Stage& stage, const Tensor& inputs, const Tensor& targets,
                             int64_t micro_batches)
    : chain_(chain),
      replicas_(replicas),
      sync_(sync),
      stage_(stage),
      inputs_(inputs),
      targets_(targets),
      batches_(micro_batches) {}

// A send waits for its receive, so two neighbours must agree on the order of all that passes between them.
// The earlier one sends an output and then receives a gradient. That is why the later one takes its next
// input before it returns that gradient.
Tensor StageSchedule::run() {
  const int64_t lead = chain_.size() - 1 - chain_.rank();
  const auto exists = [&](int64_t index) { return index >= 0 && index < size(); };

  for (int64_t oldest = -lead - 1; oldest < size(); ++oldest) {
    const int64_t newest = oldest + lead;

    if (exists(newest)) forward(newest);
    if (exists(oldest)) backward(oldest);
    if (exists(newest + 1)) take_input(newest + 1);
    if (exists(oldest)) return_gradient(oldest);
  }

  if (!is_reduced_) sync_.backward({}, 0);

  Tensor loss = mean_loss();
  chain_.broadcast(loss, chain_.size() - 1);
  return loss;
}

void StageSchedule::take_input(int64_t index) {
  batches_[index].input = is_first() ? micro_batch(inputs_, index, size()) : receive_from_previous(chain_);
}

void StageSchedule::forward(int64_t index) {
  MicroBatch& batch = batches_[index];

  batch.output = run_stage(chain_, stage_, batch.input);
  keep_replicas_in_step(chain_, replicas_);

  if (!is_last()) send_to_next(chain_, batch.output);
}

void StageSchedule::backward(int64_t index) {
  const Tensor output = std::exchange(batches_[index].output, {});
  const Tensor targets = micro_batch(targets_, index, size());
  Tensor loss = is_last() ? stage_.loss(output, targets) : Tensor();

  const Tensor counted = stage_.count ? stage_.count(targets) : Tensor();
  const Operand count = stage_.count ? Operand(counted) : Operand(static_cast<double>(targets.size(0)));

  // Only the first stage can reduce during its last backward: the others still owe a gradient to a rank that
  // the reduction may wait for. And it may not skip the weighting, as a GradientSync does for a lone batch.
  is_reduced_ = is_first() && index == size() - 1 && (is_last() || size() > 1);
  if (!is_last()) loss = stand_in_for_loss(output, count);

  is_reduced_ ? sync_.backward(loss, count) : sync_.accumulate(loss, count);
  keep_replicas_in_step(chain_, replicas_);

  if (is_last() && loss.defined()) add_to_mean(loss, count);
}

void StageSchedule::return_gradient(int64_t index) {
  const Tensor input = std::exchange(batches_[index].input, {});
  if (is_first() || !input.requires_grad()) return;

  const Tensor gradient = input.grad();
  chain_.send(gradient.defined() ? gradient : zeros(input.shape(), input.options()), chain_.rank() - 1);
}

/// A zero whose backward gives `output` the next stage's gradient, which is weighted by the count already.
Tensor StageSchedule::stand_in_for_loss(const Tensor& output, Operand count) const {
  Tensor zero = zeros({}, {.device = chain_.device()});
  if (!output.requires_grad()) return zero;

  const Tensor gradient = empty(output.shape(), output.options());
  chain_.receive(gradient, chain_.rank() + 1);

  // The pass that reduces may be weighted by the rank's share of the team's count instead.
  const bool is_on_host = !count.is_tensor() || count.tensor().device().is_cpu();
  const double weight = !is_reduced_ || !is_on_host ? 0
                        : count.is_tensor()         ? count.tensor().item()
                                                    : count.number();

  return autograd::record("the next stage", zero, {output}, [gradient, weight](autograd::Backward& pass) {
    pass.give(0, weight == 0 ? gradient : (gradient * (pass.grad() / weight)).to(gradient.dtype()));
  });
}

void StageSchedule::add_to_mean(const Tensor& loss, Operand count) {
  const auto as_scalar = [&](const Tensor& tensor) {
    return tensor.detach().to(chain_.device()).to(DType::float32).reshape({});
  };
  const Tensor weight =
      count.is_tensor() ? as_scalar(count.tensor()) : full({}, count.number(), {.device = chain_.device()});

  // Unlike a product, this makes 0 of the 0/0 that a mean of no terms may be.
  const Gradient weighted = {.values = as_scalar(loss).clone()};
  backend(weight).optimizer.scale({&weighted, 1}, weight);

  total_loss_ = total_loss_.defined() ? total_loss_ + weighted.values : weighted.values;
  total_count_ = total_count_.defined() ? total_count_ + weight : weight;
}

Tensor StageSchedule::mean_loss() const {
  if (!total_loss_.defined()) return zeros({}, {.device = chain_.device()});
  return total_loss_ / maximum(total_count_, std::numeric_limits<float>::min());
}

}  // namespace tandem::detail
