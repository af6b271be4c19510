#include <cmath>

#include <tandem/autograd/ops.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/no_grad.h>
#include <tandem/distributed/averaged_buffers.h>

namespace tandem::dist {
namespace {

double share_of(const Group& group, double weight) {
  const Tensor total = full({}, weight);
  group.all_reduce(total);
  return total.item() > 0 ? weight / total.item() : 1.0 / group.size();
}

Tensor combined(const Group& group, const Tensor& buffer, double share) {
  const bool is_averaged = is_floating(buffer.dtype());
  Tensor values = is_averaged ? (buffer.to(DType::float32) * share).contiguous() : buffer.clone();

  group.all_reduce(values, is_averaged ? ReduceOp::sum : ReduceOp::max);
  return values;
}

}  // namespace

AveragedBuffers::AveragedBuffers(const Group& group, const NamedTensors& buffers, double weight) {
  if (!std::isfinite(weight) || weight < 0)
    detail::fail("AveragedBuffers: the weight must be finite and not negative, but is ", weight);
  if (group.size() == 1) return;

  const NoGrad no_grad;
  const double share = share_of(group, weight);

  // Nothing changes until every collective has succeeded.
  std::vector<Tensor> common;
  for (const auto& [name, buffer] : buffers) {
    replaced_.push_back({buffer, buffer.clone()});
    common.push_back(combined(group, buffer, share));
  }
  for (size_t i = 0; i < buffers.size(); ++i) {
    buffers[i].tensor.copy_(common[i]);
  }
}

AveragedBuffers::~AveragedBuffers() {
  const NoGrad no_grad;

  try {
    for (const auto& [buffer, own_values] : replaced_) {
      buffer.copy_(own_values);
    }
  } catch (const Error&) {
    // Only a failed device refuses the copy, and it reports that again at its next use.
  }
}

}  // namespace tandem::dist
