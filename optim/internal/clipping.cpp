#include <algorithm>

#include <tandem/autograd/internal/compute.h>
#include <tandem/autograd/internal/leaf.h>
#include <tandem/autograd/ops.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/fail.h>
#include <tandem/optim/internal/clipping.h>

namespace tandem::detail {

Leaf* leaf_with_gradient(const char* op, const std::string& name, const Tensor& parameter) {
  Leaf* leaf = leaf_of(parameter);
  if (!leaf) return nullptr;

  leaf->check_readable(op);
  if (leaf->placement().awaits_reduction(*leaf)) {
    fail(op, ": the gradient of '", name,
         "' has not been reduced across ranks; call backward on its GradientSync, not on the loss");
  }
  return leaf->has_gradient() ? leaf : nullptr;
}

PooledVector<Gradient> gradients_to_clip(const NamedTensors& parameters) {
  PooledVector<Leaf*> seen;

  for (const auto& [name, tensor] : parameters) {
    Leaf* leaf = leaf_with_gradient("clip_grad_norm", name, tensor);
    if (!leaf || std::count(seen.begin(), seen.end(), leaf)) continue;

    if (tensor.dtype() != DType::float32)
      fail("clip_grad_norm: '", name, "' is ", tensor.dtype(), ", not float32");
    check_same_device("clip_grad_norm", parameters.front().tensor, tensor);

    seen.push_back(leaf);
  }
  sum_rows(seen);

  PooledVector<Gradient> gradients;
  for (const Leaf* leaf : seen) {
    gradients.push_back(leaf->held_gradient());
  }
  return gradients;
}

Tensor squared_norm(std::span<const Gradient> gradients, Device device) {
  if (gradients.empty()) return zeros({}, {.device = device});

  Tensor total = empty({}, {.device = device});
  backend(device).optimizer.sum_of_squares(total, gradients);
  return total;
}

void clip_to_norm(std::span<const Gradient> gradients, const Tensor& norm, double max_norm) {
  if (!(max_norm >= 0)) fail("clip_grad_norm: max_norm must be at least 0, but is ", max_norm);
  if (gradients.empty()) return;

  constexpr double pytorch_guard = 1e-6;
  backend(norm).optimizer.scale(gradients, minimum(max_norm / (norm + pytorch_guard), 1));
}

}  // namespace tandem::detail
