#include <tandem/autograd/internal/leaf.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/table_tag.h>
#include <tandem/optim/clip.h>
#include <tandem/optim/internal/clipping.h>

namespace tandem::optim {

Tensor clip_grad_norm(const NamedTensors& parameters, double max_norm) {
  for (const auto& [name, tensor] : parameters) {
    const detail::Leaf* leaf = detail::leaf_of(tensor);
    if (!leaf) continue;

    // Its other holders may clip it otherwise, or beside other gradients.
    leaf->placement().doubt();
    if (!leaf->placement().slice() &&
        !(detail::owned_rows(tensor) && (tensor.requires_grad() || leaf->has_gradient())))
      continue;

    detail::fail("clip_grad_norm: this rank has only a slice of the gradient of '", name,
                 "'; call clip_grad_norm on its GradientSync");
  }

  const auto gradients = detail::gradients_to_clip(parameters);
  const Device device = parameters.empty() ? Device() : parameters.front().tensor.device();

  return detail::clip_to_norm(gradients, detail::sum_of_squares(gradients, device), max_norm);
}

}  // namespace tandem::optim
