#include <tandem/autograd/internal/compute.h>
#include <tandem/autograd/internal/leaf.h>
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

PooledVector<Gradient> gradients_to_clip(const NamedTensors& parameters,
                                         const std::function<bool(const Leaf&)>& takes) {
  PooledVector<Leaf*> seen;
  VertexSet distinct;

  for (const auto& [name, tensor] : parameters) {
    if (takes && leaf_of(tensor) && !takes(*leaf_of(tensor))) continue;

    Leaf* leaf = leaf_with_gradient("clip_grad_norm", name, tensor);
    if (!leaf || !distinct.insert(leaf).second) continue;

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

Tensor sum_of_squares(std::span<const Gradient> gradients, Device device) {
  Tensor squares = empty({2}, {.device = device});
  backend(device).optimizer.sum_of_squares(squares, gradients);
  return squares;
}

Tensor clip_to_norm(PooledVector<Gradient> gradients, const Tensor& squares, double max_norm) {
  if (!(max_norm >= 0)) fail("clip_grad_norm: max_norm must be at least 0, but is ", max_norm);

  // A rank without gradients still reports the norm of the others'.
  if (gradients.empty()) gradients.push_back({empty({0}, squares.options())});

  Tensor norm = empty({}, squares.options());
  backend(norm).optimizer.clip(norm, gradients, squares, static_cast<float>(max_norm));
  return norm;
}

}  // namespace tandem::detail
