#pragma once

#include <memory>

#include <tandem/core/detail/mode.h>
#include <tandem/core/internal/region.h>
#include <tandem/core/tensor.h>

namespace tandem::detail {

/// A view or a copy, with what its backward needs. Autograd itself sums over broadcast dimensions and
/// restores the dtype and the device, so both functions are null for ops that change nothing else.
struct Rearrangement {
  const char* name;

  /// For a view that repeats no element: the ones that it takes from `source`.
  Region (*locate)(Region source, const Shape& arguments) = nullptr;

  /// For a view of all the elements: the source's gradient.
  Tensor (*undo)(const Tensor& grad, const Shape& source_shape, const Shape& arguments) = nullptr;

  Shape arguments = {};
};

/// A tensor's place in the autograd graph. It is abstract so that core does not depend on autograd.
class GradSlot {
 public:
  virtual ~GradSlot() = default;

  virtual bool is_leaf() const = 0;
  virtual Tensor grad() const = 0;
  virtual void zero_grad() = 0;

  virtual void backward(const Tensor& owner, const Tensor& grad) = 0;
  virtual void follow(const Tensor& owner, const Tensor& result, Rearrangement rearrangement) = 0;

  /// A frozen leaf keeps its gradient, but joins no graph and gets nothing from those that it is in.
  Mode is_frozen;
};

// Defined in autograd.
std::shared_ptr<GradSlot> make_leaf_slot(const Tensor& tensor);

}  // namespace tandem::detail
