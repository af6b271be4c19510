#include <atomic>

#include <tandem/autograd/internal/compute.h>
#include <tandem/autograd/internal/node.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/tensor_impl.h>

namespace tandem::detail {
namespace {

std::atomic<uint64_t> next_sequence = 0;

/// A node owns its inputs, so freeing the last of a long chain would recurse through all of it. Here only
/// the outermost call destroys anything; those within it queue their node.
void destroy_iteratively(Node* node) {
  thread_local PooledVector<Node*>* doomed = nullptr;
  if (doomed) return doomed->push_back(node);

  PooledVector<Node*> queue = {node};
  doomed = &queue;

  while (!queue.empty()) {
    Node* next = queue.back();
    queue.pop_back();

    next->~Node();
    pooled_free(next, sizeof(Node));
  }
  doomed = nullptr;
}

}  // namespace

Node::Node(const char* name, const Tensor& result, Inputs inputs, std::unique_ptr<BackwardFunction> function)
    : Vertex(result),
      name_(name),
      sequence_(next_sequence.fetch_add(1, std::memory_order_relaxed)),
      inputs_(std::move(inputs)),
      function_(std::move(function)) {}

Tensor Node::grad() const {
  fail("grad: tensor ", shape_, " is the result of ", name_, ", and only leaves keep a gradient");
}

void Node::receive(const Tensor& gradient) {
  receive_masked(gradient);
  needs_mask_ = true;
}

// A gradient may be shared with other nodes, so the sum is never in place.
void Node::receive_masked(const Tensor& gradient) {
  grad_ = grad_.defined() ? compute("backward", MapOp::add, grad_, gradient) : gradient;
}

void Node::receive(const RowSparse& gradient) {
  const Tensor table = buffer();
  densify(table, gradient);
  receive(table);
}

Tensor Node::buffer() {
  return empty(shape_, options_);
}

Vertex* Node::input(int index) const {
  if (index < 0 || index >= std::ssize(inputs_)) {
    fail("the backward of ", name_, " names input ", index, ", but the op recorded ", inputs_.size());
  }
  return inputs_[index].get();
}

void Node::run() {
  if (const Tensor gradient = std::exchange(grad_, {}); gradient.defined()) {
    autograd::Backward pass(*this, gradient);
    try {
      (*function_)(pass);
    } catch (const ChangedInPlace& error) {
      fail("the backward of ", name_, ": ", error.what());
    }
  }
  if (!is_reusable) function_ = nullptr;
}

Node* as_rectified(Vertex* vertex) {
  Node* node = vertex && !vertex->is_leaf() ? static_cast<Node*>(vertex) : nullptr;
  return node && node->is_rectified ? node : nullptr;
}

Tensor mark_rectified(Tensor result) {
  if (Vertex* vertex = vertex_of(result)) static_cast<Node*>(vertex)->is_rectified = true;
  return result;
}

Tensor masked_grad(autograd::Backward& pass, const Tensor& result) {
  if (!Node::of(pass).needs_mask()) return pass.grad();
  return compute("relu", MapOp::relu_backward, pass.grad(), result);
}

Node& add_node(const char* name, const Tensor& result, std::span<const Operand> inputs,
               std::unique_ptr<BackwardFunction> function) {
  Node::Inputs vertices(inputs.size());

  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].is_tensor() || !inputs[i].tensor().defined()) continue;
    vertices[i] = std::static_pointer_cast<Vertex>(inputs[i].tensor().impl().grad_slot);
  }

  auto* node =
      new (pooled_allocate(sizeof(Node))) Node(name, result, std::move(vertices), std::move(function));
  result.impl().grad_slot = std::shared_ptr<Node>(node, destroy_iteratively, PooledAllocator<Node>());
  return *node;
}

Vertex* vertex_of(const Tensor& tensor) {
  return static_cast<Vertex*>(tensor.impl().grad_slot.get());
}

void Vertex::follow(const Tensor& owner, const Tensor& result, Rearrangement rearrangement) {
  const char* name = rearrangement.name;

  auto backward = [step = std::move(rearrangement)](autograd::Backward& pass) {
    const Shape& source_shape = Node::of(pass).input(0)->shape();
    pass.give(0, step.undo ? step.undo(pass.grad(), source_shape, step.arguments) : pass.grad());
  };

  const Operand inputs[] = {owner};
  auto function = std::make_unique<BackwardClosure<decltype(backward)>>(std::move(backward));
  add_node(name, result, inputs, std::move(function)).is_reusable = true;
}

}  // namespace tandem::detail
