#include <tandem/autograd/internal/compute.h>
#include <tandem/autograd/internal/gradient_sum.h>
#include <tandem/autograd/internal/leaf.h>
#include <tandem/autograd/ops.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/replay.h>
#include <tandem/core/internal/tensor_impl.h>

namespace tandem::detail {
namespace {

PooledVector<RowGradient*> row_gradients_of(std::span<Leaf* const> leaves) {
  PooledVector<RowGradient*> gradients;
  for (Leaf* leaf : leaves) {
    if (leaf->has_rows()) gradients.push_back(&leaf->row_gradient());
  }
  return gradients;
}

}  // namespace

Tensor Slice::of(const Tensor& whole) const {
  return reinterpret(whole, whole.dtype(), {end - begin}, begin * size_of(whole.dtype()));
}

Tensor Placement::gradient_memory(const Leaf& leaf) {
  return empty(leaf.shape(), leaf.options());
}

Part Placement::part_to_update(Leaf& leaf, bool /*is_elementwise*/) {
  return {leaf.gradient_as_it_is()};
}

void Placement::note(const std::shared_ptr<const Action>& action, double number) const {
  if (treatment) in_every_run([treatment = treatment, action, number] { treatment->note(action, number); });
}

void Placement::doubt(Treatment::Doubt doubt) const {
  if (treatment) treatment->raise(doubt);
}

Tensor Leaf::grad() const {
  check_readable("grad");
  if (!placement().awaits_reduction(*this) && placement().is_placeholder()) return {};

  placement().doubt();  // the caller may change it

  if (has_dense_ && placement().slice() && !placement().awaits_reduction(*this)) {
    fail("grad: with sharding, a rank has only a slice of the gradient of the parameter ", shape_);
  }
  if (!has_rows()) return dense();

  Tensor table = zeros(shape_, options_);
  backend(table).index.add_rows(table, rows());
  return table;
}

void Leaf::zero_grad() {
  if (is_slice_) take_dense();
  has_dense_ = false;
  rows_.clear();
  writes_.note(backend(options_.device).runtime.last_launch(), /*leaves_gradient=*/false);
  placement().after_zero_grad(*this);
}

void Leaf::note_gradient() {
  ++gradients_received_;
  writes_.note(backend(options_.device).runtime.last_launch(), /*leaves_gradient=*/true);
}

void Leaf::check_readable(const char* op) const {
  refuse_eager_rows_in_capture(op);

  // All graphs write a dense gradient to the same memory.
  if (has_dense_ || !writes_.is_overtaken()) return;
  fail(op, ": the gradient of the parameter ", shape_,
       " was written by the replay of a CUDA graph, and cannot be read ",
       "outside it; capture the whole step, from zero_grad to the optimizer's step, and return what you want "
       "to see");
}

/// Their memory is another in each step, and a graph would keep reading the first.
void Leaf::refuse_eager_rows_in_capture(const char* op) const {
  if (!has_rows() || writes_.was_captured() || !backend(options_.device).runtime.is_capturing()) return;
  fail(op, ": the row-sparse gradient of the parameter ", shape_,
       " was made outside the CUDA graph that is being ",
       "captured; capture the whole step, from zero_grad to the optimizer's step");
}

void Leaf::begin_pass() {
  held_back_.clear();

  // Only a plain backward finds a slice here, and no optimizer will take what that leaves.
  if (is_slice_) take_dense();
}

void Leaf::end_pass() {
  if (!held_back_.is_empty()) receive(watched(std::exchange(held_back_, {}).whole(shape_)));
}

void Leaf::refuse_hooks_on_rows(const Shape& shape) {
  fail("register_hook: the table ", shape,
       " has a row-sparse gradient; put the hook on the result of its lookup");
}

void Leaf::receive(const Tensor& gradient) {
  if (is_held_back()) return held_back_.add(gradient);

  if (has_dense_) {
    compute_into(dense_, MapOp::add, dense_, gradient);
  } else if (!buffer().is_same(gradient)) {
    dense_.copy_(gradient);
  }

  has_dense_ = true;
  add_rows_to_dense();
  note_gradient();
}

void Leaf::receive(const RowSparse& gradient) {
  host_ids_.reset();
  rows_.add(gradient);

  if (has_dense_) add_rows_to_dense();
  note_gradient();
}

void Leaf::receive(const RowTerms& terms) {
  // However long gradients accumulate, the list must stay small.
  constexpr size_t most_host_ids = 1024;
  refuse_eager_rows_in_capture("backward");
  if (is_held_back()) refuse_hooks_on_rows(shape_);

  if (!has_rows()) host_ids_.emplace();
  if (host_ids_ && terms.host_ids.defined() && host_ids_->size() < most_host_ids) {
    host_ids_->push_back(terms.host_ids);
  } else {
    host_ids_.reset();
  }
  rows_.add(terms);

  if (has_dense_) add_rows_to_dense();
  note_gradient();
}

void Leaf::add_rows_to_dense() {
  if (!has_rows()) return;

  backend(dense_).index.add_rows(dense_, rows());
  rows_.clear();
}

void Leaf::receive(const Region& region, const Tensor& values) {
  if (is_held_back()) return held_back_.add(shape_, region, values);
  if (dense_.defined() && shares_storage(values, dense_)) return receive(region, values.clone());

  if (has_dense_) {
    const Tensor part = region.of(dense_);
    compute_into(part, MapOp::add, part, values);
    note_gradient();
  } else {
    densify(buffer(), region, values);
    receive(dense_);
  }
}

Tensor Leaf::buffer() {
  if (has_dense_ || is_held_back()) return empty(shape_, options_);

  if (!dense_.defined()) dense_ = placement().gradient_memory(*this);
  mark_changed(dense_);
  return dense_;
}

Gradient Leaf::gradient() const {
  if (has_dense_) return {.values = dense_};

  const RowSparse& sum = rows();
  return {.values = sum.values, .ids = sum.ids};
}

Gradient Leaf::gradient_as_it_is() const {
  const TableTerms* terms = has_rows() ? rows_.unsummed() : nullptr;
  return terms ? Gradient{.terms = terms} : gradient();
}

Gradient Leaf::held_gradient() const {
  const std::optional<Slice> slice = placement().slice();
  return slice && !is_slice_ ? Gradient{.values = slice->of(dense_)} : gradient();
}

void Leaf::make_dense() {
  if (has_dense_) return;

  buffer().fill_(0);
  has_dense_ = true;
  add_rows_to_dense();
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): they may be the rows that are cleared
void Leaf::replace_rows(RowSparse rows) {
  rows_.clear();
  rows_.add(rows);
}

void Leaf::keep_gradient_in(const Tensor& memory) {
  if (has_dense_) memory.copy_(dense_);
  dense_ = memory;
}

Tensor Leaf::take_dense() {
  Tensor gradient = dense();
  dense_ = {};
  has_dense_ = is_slice_ = false;
  return gradient;
}

void Leaf::hold_slice(const Tensor& values) {
  dense_ = values;
  has_dense_ = is_slice_ = true;
}

void Leaf::move_to(Device device) {
  options_.device = device;
  dense_ = has_dense_ ? dense_.to(device) : Tensor();
  rows_.move_to(device);
}

Leaf* leaf_of(const Tensor& tensor) {
  Vertex* vertex = vertex_of(tensor);
  return vertex && vertex->is_leaf() ? static_cast<Leaf*>(vertex) : nullptr;
}

std::shared_ptr<GradSlot> make_leaf_slot(const Tensor& tensor) {
  return std::allocate_shared<Leaf>(PooledAllocator<Leaf>(), tensor);
}

void sum_rows(std::span<Leaf* const> leaves) {
  RowGradient::sum_all(row_gradients_of(leaves));
}

void sort_rows(std::span<Leaf* const> leaves) {
  RowGradient::sort_all(row_gradients_of(leaves));
}

void scatter_rows(std::span<const ScatteredRows> gradients) {
  if (gradients.empty()) return;

  PooledVector<RowScatter> scatters;
  PooledVector<RowGradient*> sources;
  for (const auto& [leaf, values, names, used_names] : gradients) {
    sources.push_back(&leaf->row_gradient());
    scatters.push_back({&sources.back()->as_terms(), values, names, used_names});
  }

  RowGradient::sort_all(sources);
  backend(gradients.front().values).embedding.scatter(scatters);
}

void densify(std::span<const DenseRows> gradients) {
  if (gradients.empty()) return;

  PooledVector<TableTerms> tables;
  PooledVector<TableTerms*> unsorted;
  PooledVector<RowScatter> scatters;
  tables.reserve(gradients.size());

  for (const auto& [table, terms] : gradients) {
    tables.push_back({table.size(0), table.size(1), {terms}});
    unsorted.push_back(&tables.back());
    scatters.push_back({&tables.back(), table.fill_(0)});
  }

  EmbeddingKernels& kernels = backend(gradients.front().table).embedding;
  kernels.sort(unsorted);
  kernels.scatter(scatters);
}

}  // namespace tandem::detail
