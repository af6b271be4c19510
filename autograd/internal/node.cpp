#include <algorithm>
#include <array>
#include <atomic>

#include <tandem/autograd/internal/anomalies.h>
#include <tandem/autograd/internal/compute.h>
#include <tandem/autograd/internal/keep_graph.h>
#include <tandem/autograd/internal/node.h>
#include <tandem/autograd/internal/recomputation.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/running_module.h>
#include <tandem/core/internal/sharded_storage.h>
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

/// A leaf may have been frozen since the op ran.
bool is_wanted(const std::shared_ptr<Vertex>& input) {
  return input && !input->is_frozen;
}

/// For a step of one input that saves no tensor.
template <class Function>
Node& add_reusable_node(const char* name, const Tensor& result, const Tensor& input, Function backward) {
  const Operand inputs[] = {input};

  Node& node =
      add_node(name, result, inputs, std::make_unique<BackwardClosure<Function>>(std::move(backward)));
  node.is_reusable = true;
  return node;
}

}  // namespace

Node::Node(const char* name, const Tensor& result, Inputs inputs, std::unique_ptr<BackwardFunction> function)
    : Vertex(result),
      name_(name),
      sequence_(next_sequence.fetch_add(1, std::memory_order_relaxed)),
      inputs_(std::move(inputs)),
      function_(std::move(function)) {
  if (detects_anomaly()) name_ += in_running_module();
}

Tensor Node::grad() const {
  if (watch && watch->retains) return watch->retained;
  fail("grad: tensor ", shape_, " is the result of ", name_,
       ", and only leaves keep a gradient; call autograd::retain_grad on it before backward");
}

void Node::zero_grad() {
  if (watch) watch->retained = {};
}

void Node::clear() {
  sum_.clear();
  for (Output& output : outputs_)
    output.grad = output.zeros = {};
}

void Node::receive(const Tensor& gradient) {
  receive_masked(gradient);
  needs_mask_ = true;
}

void Node::receive(const RowTerms& terms) {
  const Tensor table = buffer();
  densify(std::array{DenseRows{table, terms}});
  receive(table);
}

void Node::receive(const Region& region, const Tensor& values) {
  sum_.add(shape_, region, values);
  needs_mask_ = true;
}

Tensor Node::buffer() {
  return empty(shape_, options_);
}

Vertex* Node::input(int index) const {
  if (index < 0 || index >= std::ssize(inputs_)) {
    fail("the backward of ", name_, " names input ", index, ", but the op recorded ", inputs_.size());
  }
  return is_wanted(inputs_[index]) ? inputs_[index].get() : nullptr;
}

bool Node::has_gradient(int output) const {
  if (output < 0 || output >= output_count()) {
    fail("the backward of ", name_, " names output ", output, ", but the op recorded ", output_count());
  }
  return outputs_.empty() || outputs_[output].grad.defined();
}

const Tensor& Node::gradient(int output) {
  if (has_gradient(output)) return outputs_.empty() ? sum_.whole(shape_) : outputs_[output].grad;

  Output& unused = outputs_[output];
  if (!is_floating(unused.options.dtype)) {
    fail("the backward of ", name_, " asks for the gradient of output ", output,
         ", which is not a floating tensor");
  }
  if (!unused.zeros.defined()) unused.zeros = zeros(unused.shape, unused.options);
  return unused.zeros;
}

void Node::run() {
  const auto has_grad = [](const Output& output) { return output.grad.defined(); };
  const bool has_work = !sum_.is_empty() || std::ranges::any_of(outputs_, has_grad);

  if (watch && !sum_.is_empty()) {
    const Tensor gradient = watched(sum_.whole(shape_));
    sum_.clear();
    sum_.add(gradient);
  }

  if (has_work && std::ranges::any_of(inputs_, is_wanted)) {
    autograd::Backward pass(*this);
    try {
      const UncheckedOps unchecked;
      const PrecisionScope as_in_forward(precision_);
      (*function_)(pass);
    } catch (const ChangedInPlace& error) {
      fail("the backward of ", name_, ": ", error.what());
    }
    if (detects_anomaly()) check_gradients_given();
    end_op_on(sharded_input);
    clear();
  }
  if (!is_reusable && !KeepGraph::is_on()) {
    function_ = nullptr;
    if (watch) watch->hooks = {};  // One may hold its own tensor.
  }
  if (KeepGraph::is_on()) Recomputation::drop_those_read();
  sparse_lookups.clear();
}

void Node::check_gradients_given() const {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (!is_wanted(inputs_[i]) || !has_nan(inputs_[i]->values_received())) continue;
    fail("anomaly: the backward of ", name_, " gave NaN in the gradient of its input ", i, ", which is ",
         inputs_[i]->shape());
  }
}

void Node::add_output(const Tensor& handle, const Tensor& result) {
  const size_t output = outputs_.size();
  outputs_.push_back(result.defined() ? Output{result.shape(), result.options()}
                                      : Output{{}, {DType::boolean}});
  if (!is_floating(outputs_.back().options.dtype)) return;

  add_reusable_node(name(), result, handle,
                    [this, output](autograd::Backward& pass) { outputs_[output].grad = pass.grad(); });
}

/// A view's backward, if it can do without a gradient of the source's size.
bool Node::pass_on_region(const Rearrangement& step) {
  Vertex& source = *inputs_[0];
  const std::optional<Region>& region = sum_.region();
  const bool takes_all = step.undo != nullptr;

  // An op that gets nothing else needs a whole gradient anyway, and gets it laid out as for any other view.
  if (takes_all && !(region && gains_from_regions(source))) return false;

  const Region place = step.locate(Region::whole(source.shape()), step.arguments);

  if (const std::optional<Region> part = region ? place.part(*region) : std::nullopt) {
    source.receive(*part, source.converted(sum_.values_in_region()));
    return true;
  }
  if (!takes_all) source.receive(place, source.converted(gradient(0)));
  return !takes_all;
}

bool Node::gains_from_regions(const Vertex& vertex) {
  if (vertex.is_leaf() || vertex.waiting_for > 1) return true;

  const auto& node = static_cast<const Node&>(vertex);
  return node.is_view_ || !node.sum_.is_empty();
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
    if (!inputs[i].is_tensor() || !inputs[i].tensor().defined() || !inputs[i].tensor().requires_grad())
      continue;
    vertices[i] = std::static_pointer_cast<Vertex>(inputs[i].tensor().impl().grad_slot);
  }

  auto* node =
      new (pooled_allocate(sizeof(Node))) Node(name, result, std::move(vertices), std::move(function));
  result.impl().grad_slot = std::shared_ptr<Node>(node, destroy_iteratively, PooledAllocator<Node>());

  for (const Operand& input : inputs) {
    if (sharded_storage(input.tensor())) node->sharded_input = input.tensor().detach();
  }
  return *node;
}

Vertex* vertex_of(const Tensor& tensor) {
  return static_cast<Vertex*>(tensor.impl().grad_slot.get());
}

void Vertex::follow(const Tensor& owner, const Tensor& result, Rearrangement rearrangement) {
  const char* name = rearrangement.name;
  const bool is_view = rearrangement.locate != nullptr;

  auto backward = [step = std::move(rearrangement)](autograd::Backward& pass) {
    Node& node = Node::of(pass);
    if (node.is_view_ && node.pass_on_region(step)) return;

    pass.give(0, step.undo ? step.undo(pass.grad(), node.input(0)->shape(), step.arguments) : pass.grad());
  };
  add_reusable_node(name, result, owner, std::move(backward)).is_view_ = is_view;
}

}  // namespace tandem::detail
