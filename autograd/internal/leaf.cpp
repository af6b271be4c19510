#include <utility>

#include <tandem/autograd/internal/compute.h>
#include <tandem/autograd/internal/gradient_sum.h>
#include <tandem/autograd/internal/leaf.h>
#include <tandem/autograd/ops.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/tensor_impl.h>

namespace tandem::detail {

Tensor Slice::of(const Tensor& whole) const {
  return reinterpret(whole, whole.dtype(), {end - begin}, begin * size_of(whole.dtype()));
}

Part Placement::part_to_update(Leaf& leaf, bool /*is_elementwise*/) {
  return {leaf.gradient()};
}

Tensor Leaf::grad() const {
  if (has_dense_ && placement().slice() && !placement().awaits_reduction(*this)) {
    fail("grad: with shard_optimizer, a rank has only a slice of the gradient of the parameter ", shape_);
  }
  if (!rows_.defined()) return has_dense_ ? dense_ : Tensor();

  Tensor table = empty(shape_, options_);
  densify(table, rows_);
  return table;
}

void Leaf::zero_grad() {
  has_dense_ = false;
  rows_ = {};
  placement().after_zero_grad(*this);
}

void Leaf::receive(const Tensor& gradient) {
  if (has_dense_) {
    compute_into(dense_, MapOp::add, dense_, gradient);
  } else if (!buffer().is_same(gradient)) {
    dense_.copy_(gradient);
  }

  if (rows_.defined()) backend(dense_).index.add_rows(dense_, std::exchange(rows_, {}));
  has_dense_ = true;
  ++gradients_received_;
}

void Leaf::receive(const RowSparse& gradient) {
  Backend& kernels = backend(options_.device);

  if (has_dense_) {
    kernels.index.add_rows(dense_, gradient);
  } else if (rows_.defined()) {
    const RowSparse parts[] = {rows_, gradient};
    rows_ = kernels.embedding.merge(parts, shape_[0]);
  } else {
    rows_ = gradient;
  }
  host_ids_.reset();
  ++gradients_received_;
}

void Vertex::receive(const RowTerms& terms) {
  receive(backend(options_.device).embedding.sum_by_id(terms, shape_[0]));
}

void Leaf::receive(const RowTerms& terms) {
  std::optional<PooledVector<Tensor>> known = rows_.defined() ? std::move(host_ids_) : PooledVector<Tensor>();
  Vertex::receive(terms);

  if (!known || !terms.host_ids.defined()) return;
  known->push_back(terms.host_ids);
  host_ids_ = std::move(known);
}

void sum_rows(std::span<Leaf* const>) {}

void scatter_rows(std::span<const ScatteredRows> gradients) {
  for (const auto& [leaf, values, names, used_names] : gradients) {
    const RowSparse& rows = leaf->rows();
    const ParameterUpdate update = {values, leaf->gradient()};
    backend(values).optimizer.assign({&update, 1});

    const Tensor is_used = zeros({names.numel(), 1}, values.options());
    backend(values).index.add_rows(is_used, {rows.ids, ones({rows.ids.numel(), 1}, values.options())});
    used_names.copy_(where(is_used.reshape(names.shape()) > 0, names, -1));
  }
}

void Leaf::receive(const Region& region, const Tensor& values) {
  if (dense_.defined() && shares_storage(values, dense_)) return receive(region, values.clone());

  if (has_dense_) {
    const Tensor part = region.of(dense_);
    compute_into(part, MapOp::add, part, values);
    ++gradients_received_;
  } else {
    densify(buffer(), region, values);
    receive(dense_);
  }
}

Tensor Leaf::buffer() {
  if (has_dense_) return empty(shape_, options_);

  if (!dense_.defined()) dense_ = empty(shape_, options_);
  mark_changed(dense_);
  return dense_;
}

Gradient Leaf::gradient() const {
  return has_dense_ ? Gradient{.values = dense_} : Gradient{.values = rows_.values, .ids = rows_.ids};
}

Gradient Leaf::held_gradient() const {
  const std::optional<Slice> slice = placement().slice();
  return slice ? Gradient{.values = slice->of(dense_)} : gradient();
}

void Leaf::make_dense() {
  if (has_dense_) return;

  densify(buffer(), std::exchange(rows_, {}));
  has_dense_ = true;
}

void Leaf::keep_gradient_in(const Tensor& memory) {
  if (has_dense_) memory.copy_(dense_);
  dense_ = memory;
}

void Leaf::move_to(Device device) {
  options_.device = device;
  dense_ = has_dense_ ? dense_.to(device) : Tensor();
  if (rows_.defined()) rows_ = {rows_.ids.to(device), rows_.values.to(device)};
}

Leaf* leaf_of(const Tensor& tensor) {
  Vertex* vertex = vertex_of(tensor);
  return vertex && vertex->is_leaf() ? static_cast<Leaf*>(vertex) : nullptr;
}

std::shared_ptr<GradSlot> make_leaf_slot(const Tensor& tensor) {
  return std::allocate_shared<Leaf>(PooledAllocator<Leaf>(), tensor);
}

void densify(const Tensor& table, const RowTerms& terms) {
  densify(table, backend(table).embedding.sum_by_id(terms, table.size(0)));
}

void densify(const Tensor& table, const RowSparse& rows) {
  table.fill_(0);
  if (rows.defined()) backend(table).index.add_rows(table, rows);
}

}  // namespace tandem::detail
