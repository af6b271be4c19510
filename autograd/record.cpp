#include <algorithm>
#include <numeric>

#include <tandem/autograd/internal/leaf.h>
#include <tandem/autograd/internal/node.h>
#include <tandem/autograd/internal/recomputation.h>
#include <tandem/autograd/ops.h>
#include <tandem/autograd/record.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/sharded_storage.h>
#include <tandem/core/internal/tensor_impl.h>

namespace tandem {

using namespace detail;

namespace {

/// The backward of broadcasting.
Tensor sum_to(const Tensor& gradient, const Shape& shape) {
  const int64_t added = gradient.dim() - std::ssize(shape);
  Shape dims;

  for (int64_t dim = 0; dim < gradient.dim(); ++dim) {
    const bool was_stretched = dim < added || shape[dim - added] == 1;
    if (was_stretched && gradient.size(dim) != 1) dims.push_back(dim);
  }
  return (dims.empty() ? gradient : sum(gradient, dims)).reshape(shape);
}

bool box_fits(const Shape& start, const Shape& box, const Shape& whole) {
  if (start.size() != whole.size() || box.size() != whole.size()) return false;

  for (size_t dim = 0; dim < whole.size(); ++dim) {
    if (start[dim] < 0 || start[dim] > whole[dim] - box[dim]) return false;
  }
  return true;
}

}  // namespace

namespace autograd {

Saved::Saved(Tensor tensor)
    : tensor_(std::move(tensor)), version_(tensor_.defined() ? version_of(tensor_) : 0) {
  if (Recomputation* run = Recomputation::current(); run && tensor_.defined())
    slot_ = run->make_slot(std::move(tensor_));
}

const Tensor& Saved::operator*() const {
  const Tensor& tensor = slot_ ? Recomputation::read(slot_) : tensor_;

  if (tensor.defined() && version_of(tensor) != version_) {
    throw ChangedInPlace(text("tensor ", tensor.shape(),
                              " was changed in place after it was saved for backward, ",
                              "as by an optimizer step between forward and backward"));
  }
  return tensor;
}

const Tensor& Backward::grad() const {
  if (node_.output_count() > 1) {
    fail("the backward of ", node_.name(), " asks for grad(), but the op has ", node_.output_count(),
         " outputs; name one, as in grad(0)");
  }
  return node_.gradient(0);
}

const Tensor& Backward::grad(int output) const {
  return node_.gradient(output);
}

bool Backward::has_grad(int output) const {
  return node_.has_gradient(output);
}

bool Backward::wants(int input) const {
  return node_.input(input) != nullptr;
}

void Backward::give(int input, const Tensor& gradient) {
  Vertex* vertex = node_.input(input);
  if (!vertex) return;

  const auto [dtype, device, pinned] = vertex->options();
  const bool has_shape = gradient.shape() == vertex->shape();
  if (has_shape && gradient.dtype() == dtype && gradient.device() == device) return vertex->receive(gradient);

  if (!broadcasts_to(vertex->shape(), gradient.shape())) {
    fail("the backward of ", node_.name(), " gave a gradient ", gradient.shape(), " for input ", input,
         ", which is ", vertex->shape());
  }
  const Tensor summed = has_shape ? gradient : sum_to(gradient.to(DType::float32), vertex->shape());
  vertex->receive(vertex->converted(summed));
}

void Backward::give_region(int input, const Shape& start, const Tensor& gradient) {
  Vertex* vertex = node_.input(input);
  if (!vertex) return;

  if (!box_fits(start, gradient.shape(), vertex->shape())) {
    fail("the backward of ", node_.name(), " gave a region ", gradient.shape(), " at ", start, " for input ",
         input, ", which is ", vertex->shape());
  }

  Region box = {gradient.shape(), contiguous_strides(vertex->shape())};
  box.offset = std::inner_product(start.begin(), start.end(), box.strides.begin(), int64_t{0});
  vertex->receive(box, vertex->converted(gradient));
}

Tensor Backward::buffer(int input) {
  Vertex* vertex = node_.input(input);
  if (!vertex)
    fail("the backward of ", node_.name(), " asked for a buffer for input ", input,
         ", which wants no gradient");

  // A tensor that is two of the op's inputs cannot lend its own memory to both.
  const auto is_this_input = [&](const auto& other) { return other.get() == vertex; };
  const bool is_repeated = std::count_if(node_.inputs().begin(), node_.inputs().end(), is_this_input) > 1;
  return is_repeated ? empty(vertex->shape(), vertex->options()) : vertex->buffer();
}

RowSparse sparse_grad(const Tensor& leaf) {
  const Leaf* slot = leaf_of(leaf);
  if (!slot) return {};

  slot->check_readable("sparse_grad");
  slot->placement().doubt();  // the caller may change it
  return slot->rows();
}

}  // namespace autograd

bool detail::must_record(std::span<const Operand> inputs) {
  // Every op comes by here, and never between taking an address and launching its kernel.
  for (const Operand& input : inputs) {
    end_op_on(input.tensor());
  }

  return std::any_of(inputs.begin(), inputs.end(), [](const Operand& input) {
    return input.is_tensor() && input.tensor().defined() && is_tracked(input.tensor());
  });
}

// The node goes on a new handle. So it may save `result` without owning itself, and `result` may be an input.
Tensor detail::attach(const char* name, const Tensor& result, std::span<const Operand> inputs,
                      std::unique_ptr<BackwardFunction> backward) {
  Recomputation::note_op(name, inputs, backward->may_hold_tensors());

  Tensor tracked = result.detach();
  if (is_floating(result.dtype())) add_node(name, tracked, inputs, std::move(backward));
  return tracked;
}

void detail::attach(const char* name, std::span<Tensor> results, std::span<const Operand> inputs,
                    std::unique_ptr<BackwardFunction> backward) {
  Recomputation::note_op(name, inputs, backward->may_hold_tensors());

  const auto first = std::ranges::find_if(results, &Tensor::defined);
  if (first == results.end()) return;

  const Tensor handle = first->detach();
  Node& op = add_node(name, handle, inputs, std::move(backward));

  for (Tensor& result : results) {
    if (result.defined()) result = result.detach();
    op.add_output(handle, result);
  }
}

}  // namespace tandem
