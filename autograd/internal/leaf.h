#pragma once

#include <memory>

#include <tandem/autograd/internal/gradient_sum.h>
#include <tandem/autograd/internal/graph_writes.h>
#include <tandem/autograd/internal/placement.h>
#include <tandem/autograd/internal/row_gradient.h>
#include <tandem/autograd/internal/vertex.h>

namespace tandem::detail {

/// A tensor that requires grad and that no op made, such as a parameter. It keeps its gradient.
///
/// The gradient is row-sparse while every part of it was, and dense from the first dense part on.
class Leaf final : public Vertex {
 public:
  explicit Leaf(const Tensor& tensor) : Vertex(tensor), rows_(tensor) {}

  bool is_leaf() const override { return true; }
  Tensor grad() const override;

  /// Only marks the gradient as absent: the next one overwrites it.
  void zero_grad() override;

  void receive(const Tensor& gradient) override;
  void receive(const RowSparse& gradient);

  /// Terms that are given outside a backward pass must not change while they are the gradient.
  void receive(const RowTerms& terms) override;

  void receive(const Region& region, const Tensor& values) override;
  Tensor buffer() override;
  Tensor values_received() const override { return is_held_back() ? held_back_.values_in_region() : dense(); }

  // With hooks, a pass's gradient is held back until they have seen all of it.

  void begin_pass();
  void end_pass();
  [[noreturn]] static void refuse_hooks_on_rows(const Shape& shape);

  bool has_gradient() const { return has_dense_ || has_rows(); }
  bool has_rows() const { return !rows_.is_empty(); }
  int64_t gradients_received() const { return gradients_received_; }

  /// Fails if only a part of the step is captured, in a way that would make `op` read a wrong gradient.
  void check_readable(const char* op) const;

  /// The gradient, if it is of that kind. Asking for rows sums them.
  Tensor dense() const { return has_dense_ ? dense_ : Tensor(); }
  const RowSparse& rows() const { return rows_.sum(); }
  RowGradient& row_gradient() { return rows_; }

  /// Tensors on the host that hold the id of every row of a row-sparse gradient, unless some are unknown.
  const std::optional<PooledVector<Tensor>>& host_ids() const { return host_ids_; }

  /// The gradient as kernels take it: all of it, or the placement's slice.
  Gradient gradient() const;
  Gradient held_gradient() const;

  /// For an update, which can take rows that have not been summed.
  Gradient gradient_as_it_is() const;

  /// Turns a row-sparse gradient into a dense one, and no gradient into zeros.
  void make_dense();

  /// For a leaf that has no dense gradient.
  void replace_rows(RowSparse rows);

  /// From now on the dense gradient lies in `memory`, which is contiguous.
  void keep_gradient_in(const Tensor& memory);

  /// Removes the dense gradient, if there is one, and lets go of its memory.
  Tensor take_dense();

  /// The gradient is now `values`, which are only the placement's slice.
  void hold_slice(const Tensor& values);

  /// After the tensor moved to another device. The gradient moves with it.
  void move_to(Device device);

  /// A sparse embedding says so before backward, since ranks must agree in advance on what travels as rows.
  void expect_rows() { expects_rows_ = true; }
  bool expects_rows() const { return expects_rows_ || has_rows(); }

  Placement& placement() const { return placement_ ? *placement_ : local_placement; }
  bool is_local() const { return placement_ == nullptr; }

  /// Null makes it local again.
  void place(std::unique_ptr<Placement> placement) { placement_ = std::move(placement); }

 private:
  bool is_held_back() const { return watch && waiting_for > 0 && watch->hooks.any(); }
  void add_rows_to_dense();
  void note_gradient();
  void refuse_eager_rows_in_capture(const char* op) const;

  static inline Placement local_placement;

  Tensor dense_;  ///< Contiguous, allocated on first use and then kept.
  bool has_dense_ = false;
  bool is_slice_ = false;  ///< Whether `dense_` has only the placement's slice.
  mutable RowGradient rows_;
  std::optional<PooledVector<Tensor>> host_ids_;
  bool expects_rows_ = false;
  int64_t gradients_received_ = 0;
  GradientSum held_back_;
  GraphWrites writes_;
  std::unique_ptr<Placement> placement_;
};

/// Null unless `tensor` is a leaf, which may be frozen.
Leaf* leaf_of(const Tensor& tensor);

/// Makes the sums of these leaves' row-sparse gradients, in launches that they share.
void sum_rows(std::span<Leaf* const> leaves);

/// Likewise, only sorts those that are not summed.
void sort_rows(std::span<Leaf* const> leaves);

/// A row-sparse gradient, written out at the rows' own places.
struct ScatteredRows {
  Leaf* leaf;
  Tensor values;      ///< Like the leaf. Rows without a gradient are left as they are.
  Tensor names;       ///< int32, one for each row of the leaf
  Tensor used_names;  ///< Gets the names of the rows that have a gradient, and -1 for the others.
};

/// For leaves on one device.
void scatter_rows(std::span<const ScatteredRows> gradients);

}  // namespace tandem::detail
