#include <algorithm>

#include <tandem/autograd/internal/leaf.h>
#include <tandem/autograd/internal/node.h>
#include <tandem/autograd/internal/row_pass.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/journal.h>
#include <tandem/core/internal/tensor_impl.h>
#include <tandem/core/profiler.h>

namespace tandem::detail {
namespace {

/// One backward pass. The root keeps every vertex alive, and nothing here recurses.
class Pass {
 public:
  explicit Pass(const Tensor& root) : root_(*vertex_of(root)) { count_up(root.impl().grad_slot); }

  /// Leaves no count or gradient behind, even if an op threw.
  ~Pass() {
    for (Node* node : nodes_) {
      node->clear();
      for (const auto& input : node->inputs()) {
        if (input) input->waiting_for = 0;
      }
    }
    root_.waiting_for = 0;
  }

  void run(const Tensor& seed) {
    find_nodes();
    RowPass rows;

    try {
      rows.begin(nodes_);
      run_nodes(seed);
    } catch (...) {
      rows.end();
      throw;
    }
    rows.end();
  }

 private:
  void run_nodes(const Tensor& seed) {
    root_.receive(seed);
    count_down(root_);

    for (Node* node : nodes_) {
      node->run();
      for (const auto& input : node->inputs()) {
        if (input) count_down(*input);
      }
    }
  }

  void find_nodes() {
    nodes_.reserve(32);

    // NOLINTNEXTLINE(modernize-loop-convert): the list grows meanwhile
    for (size_t i = 0; i < nodes_.size(); ++i) {
      const Node& node = *nodes_[i];
      if (node.has_run()) {
        fail("backward: the graph through ", node.name(), " was freed by an earlier backward; ",
             "run forward again, or add the losses and call backward once. Detach a state that lasts from "
             "step to step");
      }
      for (const auto& input : node.inputs()) {
        if (input) count_up(input);
      }
    }

    // A fixed order, so that gradients add up the same way on every rank and in every run.
    std::sort(nodes_.begin(), nodes_.end(), [](Node* a, Node* b) { return a->sequence() > b->sequence(); });
  }

  template <class Slot>
  void count_up(const std::shared_ptr<Slot>& slot) {
    auto& vertex = static_cast<Vertex&>(*slot);
    if (vertex.waiting_for++ > 0 || vertex.is_frozen) return;

    if (!vertex.is_leaf()) return nodes_.push_back(static_cast<Node*>(&vertex));

    static_cast<Leaf&>(vertex).begin_pass();
    if (LeafWatcher* watcher = LeafWatcher::innermost()) watcher->meet(slot);
  }

  static void count_down(Vertex& vertex) {
    if (--vertex.waiting_for > 0 || !vertex.is_leaf() || vertex.is_frozen) return;

    auto& leaf = static_cast<Leaf&>(vertex);
    leaf.end_pass();
    leaf.placement().on_gradient_ready(leaf);
  }

  Vertex& root_;
  PooledVector<Node*> nodes_;
};

/// The gradient of a loss with respect to itself. It is kept, since filling it would cost each step a kernel.
Tensor ones_for(const Tensor& loss) {
  if (loss.dim() > 0 || loss.dtype() != DType::float32) return ones(loss.shape(), loss.options());

  struct Kept {
    Tensor one;
    uint64_t version;
  };
  thread_local std::vector<Kept> kept;

  std::erase_if(kept, [](const Kept& entry) { return version_of(entry.one) != entry.version; });
  for (const Kept& entry : kept) {
    if (entry.one.device() == loss.device()) return entry.one;
  }

  Tensor one = ones({}, loss.options());
  if (!backend(loss).runtime.is_capturing()) kept.push_back({one, version_of(one)});
  return one;
}

}  // namespace

void Vertex::backward(const Tensor& owner, const Tensor& grad) {
  refuse_recomputation("backward");
  if (!grad.defined() && owner.numel() != 1) {
    fail("backward: tensor ", shape_, " is not a single number; reduce it, or pass its gradient");
  }
  if (grad.defined() && (grad.shape() != shape_ || grad.device() != options_.device)) {
    fail("backward: the gradient is ", grad.shape(), " on ", grad.device(), ", but the tensor is ", shape_,
         " on ", options_.device);
  }

  const ProfilerRange range("backward");
  const NoGrad no_grad;
  Pass(owner).run(grad.defined() ? grad.to(options_.dtype) : ones_for(owner));
}

VertexSet vertices_behind(const Tensor& loss, bool through_lookups) {
  VertexSet seen;
  PooledVector<Vertex*> to_visit = {loss.defined() ? vertex_of(loss) : nullptr};

  while (!to_visit.empty()) {
    Vertex* vertex = to_visit.back();
    to_visit.pop_back();
    if (vertex == nullptr || vertex->is_frozen || !seen.insert(vertex).second || vertex->is_leaf()) continue;

    const auto& node = static_cast<const Node&>(*vertex);
    for (const auto& input : std::span(node.inputs()).subspan(through_lookups ? 0 : node.looked_up_inputs)) {
      to_visit.push_back(input.get());
    }
  }
  return seen;
}

}  // namespace tandem::detail
