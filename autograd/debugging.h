#pragma once

#include <tandem/core/hooks.h>

// Looking into a backward pass. See also `set_detect_anomaly`, and `nn::Observable` for hooks on modules.
namespace tandem::detail {
HookHandle add_gradient_hook(const Tensor& tensor, Hook hook);
}

namespace tandem::autograd {

/// Makes `grad()` work on the result of an op, as it does on a leaf.
void retain_grad(const Tensor& tensor);

/// Calls `hook(grad)` in each backward pass, once the gradient of `tensor` is complete. If it returns a
/// tensor, backward goes on with that one. For a leaf, it comes before accumulation and gradient sync.
template <class Function>
HookHandle register_hook(const Tensor& tensor, Function hook) {
  return detail::add_gradient_hook(tensor, [hook](const Tensor&, const Tensor& grad) mutable {
    return detail::result_if_any(hook, grad);
  });
}

}  // namespace tandem::autograd
