#pragma once

#include <atomic>
#include <set>
#include <utility>

#include <tandem/core/hooks.h>
#include <tandem/core/internal/grad_slot.h>
#include <tandem/core/internal/kernels/embedding.h>

namespace tandem::detail {

/// A tensor in the autograd graph: a Leaf, or the Node of the op that made it.
class Vertex : public GradSlot {
 public:
  explicit Vertex(const Tensor& tensor) : shape_(tensor.shape()), options_(tensor.options()) {}

  const Shape& shape() const { return shape_; }
  const TensorOptions& options() const { return options_; }

  /// Adds a gradient of this vertex's shape, dtype and device.
  virtual void receive(const Tensor& gradient) = 0;
  virtual void receive(const RowTerms& terms) = 0;

  /// Adds a gradient that is zero outside `region`. Only the first one costs a pass over the whole.
  virtual void receive(const Region& region, const Tensor& values) = 0;

  /// `gradient`, with this vertex's dtype and on its device.
  Tensor converted(const Tensor& gradient) const { return gradient.to(options_.dtype).to(options_.device); }

  /// Unwritten memory for the next gradient that it will receive.
  virtual Tensor buffer() = 0;

  void backward(const Tensor& owner, const Tensor& grad) final;
  void follow(const Tensor& owner, const Tensor& result, Rearrangement rearrangement) final;

  /// During a backward pass, the ops that have yet to give it their gradient.
  int waiting_for = 0;

  /// The dense part of the gradient so far, in any form.
  virtual Tensor values_received() const = 0;

  /// What a user has asked to see of the gradient.
  struct Watch {
    Watch() { ++in_process; }
    ~Watch() { --in_process; }
    static inline std::atomic<int> in_process = 0;

    Hooks hooks;
    bool retains = false;
    Tensor retained;
  };
  std::unique_ptr<Watch> watch;  ///< Nearly always null.

 protected:
  /// A pass's whole gradient, after the watch.
  Tensor watched(const Tensor& gradient);

  Shape shape_;
  TensorOptions options_;
};

/// Null unless `tensor` requires grad or is frozen.
Vertex* vertex_of(const Tensor& tensor);

using VertexSet = std::set<GradSlot*, std::less<>, PooledAllocator<GradSlot*>>;

/// All that backward from `loss`, which may be undefined, would visit.
VertexSet vertices_behind(const Tensor& loss, bool through_lookups = true);

/// While one lives, the backward passes of its thread show it their leaves before any gets a gradient.
class LeafWatcher {
 public:
  LeafWatcher() : outer_(std::exchange(innermost_, this)) {}
  virtual ~LeafWatcher() { innermost_ = outer_; }
  LeafWatcher(const LeafWatcher&) = delete;
  LeafWatcher& operator=(const LeafWatcher&) = delete;

  static LeafWatcher* innermost() { return innermost_; }
  virtual void meet(const std::shared_ptr<GradSlot>& leaf) = 0;

 private:
  static inline thread_local LeafWatcher* innermost_ = nullptr;
  LeafWatcher* outer_;
};

struct DenseRows {
  Tensor table;
  RowTerms terms;
};

/// Writes the sum of each one's terms into its table, and zeros elsewhere. All are on one device.
void densify(std::span<const DenseRows> gradients);

}  // namespace tandem::detail
