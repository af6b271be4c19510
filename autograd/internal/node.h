#pragma once

#include <tandem/autograd/internal/gradient_sum.h>
#include <tandem/autograd/internal/vertex.h>
#include <tandem/autograd/record.h>

namespace tandem::detail {

/// From a Saved tensor, which does not know its op's name.
class ChangedInPlace : public Error {
 public:
  using Error::Error;
};

/// An op in the graph, and the place where the gradient of its result adds up.
///
/// An op with several results has a node for each of them too. Those only add up their result's gradient, and
/// leave it with the op's node, which is their one input and so runs after them.
class Node final : public Vertex {
 public:
  using Inputs = PooledVector<std::shared_ptr<Vertex>>;  ///< Null where no gradient is wanted.

  Node(const char* name, const Tensor& result, Inputs inputs, std::unique_ptr<BackwardFunction> function);

  /// The node behind a backward function's argument.
  static Node& of(autograd::Backward& pass) { return pass.node_; }

  bool is_leaf() const override { return false; }
  Tensor grad() const override;
  void zero_grad() override;

  /// Drops what it has received in this pass.
  void clear();

  void receive(const Tensor& gradient) override;
  void receive(const RowTerms& terms) override;
  void receive(const Region& region, const Tensor& values) override;
  Tensor buffer() override;
  Tensor values_received() const override { return sum_.values_in_region(); }

  const char* name() const { return name_.c_str(); }
  const Inputs& inputs() const { return inputs_; }

  /// Null if it wants no gradient.
  Vertex* input(int index) const;

  /// For the backward function. The gradient of a result that got none is zeros.
  const Tensor& gradient(int output);
  bool has_gradient(int output) const;
  int output_count() const { return outputs_.empty() ? 1 : std::ssize(outputs_); }

  /// Makes this op, which `handle` comes from, the origin of its next `result`.
  void add_output(const Tensor& handle, const Tensor& result);

  /// Later ops have higher numbers, so descending order is a valid order for backward.
  uint64_t sequence() const { return sequence_; }

  /// Passes the gradient on to the inputs, then lets go of what was saved for it.
  void run();
  bool has_run() const { return function_ == nullptr; }

  /// A view saves nothing, so it can serve any number of backward passes.
  bool is_reusable = false;

  Tensor sharded_input;  ///< One that is fully sharded, if there is any.

  int looked_up_inputs = 0;  ///< So many of the first are the tables of lookups.

  struct SparseLookup {
    int input;
    Tensor ids;
    int64_t padding_id;
  };

  /// An op that gives RowTerms must list them here, in their order and with these very ids: see RowPass.
  PooledVector<SparseLookup> sparse_lookups;

  // When the result comes out of a ReLU, the product that computes its gradient can apply the ReLU's mask on
  // the way. Masking is linear and harmless to repeat, so this node masks only if some part came without.

  bool is_rectified = false;
  void receive_masked(const Tensor& gradient) { sum_.add(gradient); }
  bool needs_mask() const { return needs_mask_; }

 private:
  friend class Vertex;

  struct Output {
    Shape shape;
    TensorOptions options;
    Tensor grad = {};
    Tensor zeros = {};
  };

  bool pass_on_region(const Rearrangement& step);
  void check_gradients_given() const;
  static bool gains_from_regions(const Vertex& vertex);

  std::basic_string<char, std::char_traits<char>, PooledAllocator<char>> name_;
  uint64_t sequence_;
  Precision precision_ = precision();
  Inputs inputs_;
  std::unique_ptr<BackwardFunction> function_;
  PooledVector<Output> outputs_;  ///< Empty for an op with one result.
  GradientSum sum_;
  bool is_view_ = false;
  bool needs_mask_ = false;
};

/// Null unless `vertex` is an op whose result comes out of a ReLU.
Node* as_rectified(Vertex* vertex);

/// Returns `result`, having noted that it comes out of a ReLU.
Tensor mark_rectified(Tensor result);

/// The gradient of such a result, with the ReLU's mask applied.
Tensor masked_grad(autograd::Backward& pass, const Tensor& result);

/// Makes a new Node the origin of `result`.
Node& add_node(const char* name, const Tensor& result, std::span<const Operand> inputs,
               std::unique_ptr<BackwardFunction> function);

}  // namespace tandem::detail
