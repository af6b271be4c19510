#include <tandem/autograd/debugging.h>
#include <tandem/autograd/internal/anomalies.h>
#include <tandem/autograd/internal/leaf.h>
#include <tandem/autograd/internal/node.h>
#include <tandem/autograd/internal/seed_weight.h>
#include <tandem/autograd/math_ops.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/journal.h>
#include <tandem/core/internal/tensor_impl.h>

namespace tandem {

using namespace detail;

namespace {

Vertex::Watch& watch_of(const char* op, const Tensor& tensor) {
  if (!tensor.requires_grad()) fail(op, ": tensor ", tensor.shape(), " does not require grad");

  Vertex& vertex = *vertex_of(tensor);
  if (!vertex.watch) vertex.watch = std::make_unique<Vertex::Watch>();

  // Its gradient must arrive without the ReLU's mask.
  if (Node* relu = as_rectified(&vertex)) relu->is_rectified = false;
  return *vertex.watch;
}

}  // namespace

void autograd::retain_grad(const Tensor& tensor) {
  if (!leaf_of(tensor)) watch_of("retain_grad", tensor).retains = true;
}

namespace detail {

HookHandle add_gradient_hook(const Tensor& tensor, Hook hook) {
  if (Journal::is_being_read()) return {};

  const Leaf* leaf = leaf_of(tensor);
  if (leaf && leaf->expects_rows()) Leaf::refuse_hooks_on_rows(tensor.shape());

  return watch_of("register_hook", tensor).hooks.add(std::move(hook), /*lasts=*/leaf != nullptr);
}

Tensor Vertex::watched(const Tensor& gradient) {
  Tensor weight = SeedWeight::current();
  if (weight.defined()) weight = where(weight == 0, 1, weight).reshape({}).to(options_.device);

  // A copy, since other ops may share the gradient, and a hook may write to it.
  const Tensor shown = weight.defined() ? converted(gradient / weight) : gradient.clone();
  const uint64_t version = version_of(shown);
  const Tensor result = watch->hooks.run({}, shown);

  if (result.shape() != shape_ || result.device() != options_.device) {
    fail("register_hook: a hook turned the gradient ", shape_, " on ", options_.device, " into ",
         result.shape(), " on ", result.device());
  }
  if (watch->retains)
    watch->retained = converted(watch->retained.defined() ? watch->retained + result : result.clone());

  // Only looking changes no bit.
  if (result.is_same(shown) && version_of(shown) == version) return gradient;
  return converted(weight.defined() ? result * weight : result);
}

bool has_nan(const Tensor& tensor) {
  return tensor.defined() && is_floating(tensor.dtype()) && any(isnan(tensor)).item<bool>();
}

void check_for_anomaly(const char* op, std::span<const Tensor> results, std::span<const Operand> inputs) {
  if (UncheckedOps::are_running()) return;

  for (const Tensor& result : results) {
    if (!has_nan(result)) continue;

    for (const Operand& input : inputs) {
      if (has_nan(input.tensor())) {
        fail("anomaly: ", op, " was given NaN in its input ", &input - inputs.data(), ", the tensor ",
             input.tensor().shape(), ", which came from the data, a parameter or a write in place");
      }
    }
    fail("anomaly: ", op, " gave NaN in its result ", result.shape());
  }
}

}  // namespace detail
}  // namespace tandem
