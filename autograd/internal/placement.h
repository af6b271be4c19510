#pragma once

#include <optional>

#include <tandem/autograd/internal/treatment.h>
#include <tandem/core/internal/kernels/optimizer.h>

namespace tandem::detail {

class Leaf;

/// A run of a parameter's elements, in row-major order. It may be empty.
struct Slice {
  int64_t begin = 0;
  int64_t end = 0;

  /// A flat view of these elements of `whole`, which is contiguous.
  Tensor of(const Tensor& whole) const;

  bool operator==(const Slice&) const = default;
};

/// What a rank updates of a parameter.
struct Part {
  Gradient gradient;
  std::optional<Slice> slice = {};  ///< Without one, the whole parameter.
  Tensor used = {};                 ///< An optional float32 scalar on the device: 0 cancels the update.
};

/// How a parameter is spread over the ranks. Backward, clipping and the optimizers know no more of that than
/// these calls, any of which but the const ones may be collective.
///
/// This class is the placement of a local parameter. Those of a GradientSync derive from it.
class Placement {
 public:
  virtual ~Placement() = default;

  /// Unwritten memory for the whole dense gradient.
  virtual Tensor gradient_memory(const Leaf& leaf);

  /// The running backward pass has nothing more to add to the gradient.
  virtual void on_gradient_ready(Leaf&) {}

  /// The gradient was dropped.
  virtual void after_zero_grad(Leaf&) {}

  /// Whether the gradient is still this rank's alone, which makes clipping or stepping an error.
  virtual bool awaits_reduction(const Leaf&) const { return false; }

  /// The only elements whose gradient this rank has, if that is not all of them.
  virtual std::optional<Slice> slice() const { return {}; }

  /// For a leaf that has a gradient. Only an elementwise update can be given a slice.
  virtual Part part_to_update(Leaf& leaf, bool is_elementwise);

  /// The optimizer has updated the parts of all its parameters.
  virtual void after_update() {}

  /// Whether the gradient is only zeros that stand for none, since the leaf was frozen.
  virtual bool is_placeholder() const { return false; }

  /// Notes, in replays too, what all holders of the parameter must do alike.
  void note(const std::shared_ptr<const Action>& action, double number = 0) const;

  /// Something may have been done that differs between them.
  void doubt(Treatment::Doubt doubt = Treatment::Doubt::always) const;

  // NOLINTNEXTLINE(misc-new-delete-overloads): only the sized delete can find the free list
  static void* operator new(size_t bytes) { return pooled_allocate(bytes); }
  static void operator delete(void* memory, size_t bytes) { pooled_free(memory, bytes); }

  std::shared_ptr<Treatment> treatment;  ///< Null unless other ranks hold the parameter too.
};

}  // namespace tandem::detail
