#pragma once

#include <initializer_list>
#include <new>
#include <span>
#include <type_traits>
#include <utility>

#include <tandem/core/no_grad.h>
#include <tandem/core/row_sparse.h>
#include <tandem/core/settings.h>
#include <tandem/core/tensor.h>

namespace tandem::detail {
class Node;
struct SavedSlot;
}  // namespace tandem::detail

// How ops join the graph, the library's and users' alike:
//
//   Tensor cube(const Tensor& x) {
//     const Tensor y = pow(x.detach(), 3);
//     return autograd::record("cube", y, {x}, [x = autograd::Saved(x)](autograd::Backward& pass) {
//       pass.give(0, pass.grad() * 3 * *x * *x);
//     });
//   }
namespace tandem::autograd {

/// A tensor kept for backward. Reading it throws if it was changed in place meanwhile. Under `recompute`
/// it is dropped, and made again when it is read.
class Saved {
 public:
  Saved() = default;
  explicit Saved(Tensor tensor);

  const Tensor& operator*() const;
  const Tensor* operator->() const { return &**this; }

 private:
  Tensor tensor_;
  uint64_t version_ = 0;
  std::shared_ptr<detail::SavedSlot> slot_;  ///< In place of `tensor_`, under `recompute`.
};

/// An op's view of the backward pass. Inputs and outputs go by their position in the lists given to `record`.
class Backward {
 public:
  /// The gradient of the op's result.
  const Tensor& grad() const;

  /// The gradient of one of several results. For one that did not lead to the loss, it is zeros made on
  /// demand.
  const Tensor& grad(int output) const;
  bool has_grad(int output) const;

  bool wants(int input) const;

  /// Hands over an input's gradient, which is ignored if not wanted. It may have any shape that the input
  /// broadcasts to, and is then summed.
  void give(int input, const Tensor& gradient);

  /// Adds `gradient` to the box of the input's gradient that has its shape and begins at the index `start`.
  /// However many boxes an input gets, the rest of its gradient is written once.
  void give_region(int input, const Shape& start, const Tensor& gradient);

  /// Unwritten memory for an input's gradient, to fill and then `give`. For a parameter it is where the
  /// gradient is kept, which saves a copy.
  Tensor buffer(int input);

 private:
  friend class detail::Node;
  explicit Backward(detail::Node& node) : node_(node) {}

  detail::Node& node_;
};

/// A leaf's gradient if it is row-sparse, and otherwise nothing.
RowSparse sparse_grad(const Tensor& leaf);

}  // namespace tandem::autograd

namespace tandem::detail {

/// An op's backward function. Unlike std::function, it is stored in pooled memory.
class BackwardFunction {
 public:
  virtual ~BackwardFunction() = default;
  virtual void operator()(autograd::Backward& pass) = 0;
  virtual bool may_hold_tensors() const = 0;

  // NOLINTNEXTLINE(misc-new-delete-overloads): only the sized delete can find the free list
  static void* operator new(size_t bytes) { return pooled_allocate(bytes); }
  static void operator delete(void* memory, size_t bytes) { pooled_free(memory, bytes); }
};

template <class Function>
class BackwardClosure final : public BackwardFunction {
 public:
  explicit BackwardClosure(Function function) : function_(std::move(function)) {}
  void operator()(autograd::Backward& pass) override { function_(pass); }
  bool may_hold_tensors() const override { return !std::is_trivially_destructible_v<Function>; }

 private:
  Function function_;
};

void check_for_anomaly(const char* op, std::span<const Tensor> results, std::span<const Operand> inputs);
bool must_record(std::span<const Operand> inputs);
Tensor attach(const char* name, const Tensor& result, std::span<const Operand> inputs,
              std::unique_ptr<BackwardFunction> backward);
void attach(const char* name, std::span<Tensor> results, std::span<const Operand> inputs,
            std::unique_ptr<BackwardFunction> backward);

template <class List>
concept TensorList = std::is_constructible_v<std::span<Tensor>, List&>;

}  // namespace tandem::detail

namespace tandem::autograd {

/// Returns `result` as the output of an op on `inputs`, whose gradients `backward(Backward&)` computes.
/// Inputs may be numbers or undefined tensors.
template <class Function>
Tensor record(const char* name, Tensor result, std::span<const Operand> inputs, Function backward) {
  if (detects_anomaly()) detail::check_for_anomaly(name, {&result, 1}, inputs);
  if (!detail::must_record(inputs)) return result;

  return detail::attach(name, result, inputs,
                        std::make_unique<detail::BackwardClosure<Function>>(std::move(backward)));
}

template <class Function>
Tensor record(const char* name, Tensor result, std::initializer_list<Operand> inputs, Function backward) {
  return record(name, std::move(result), std::span(inputs.begin(), inputs.size()), std::move(backward));
}

/// The same for several results, in a std::array or a std::vector. `backward` runs once, when all their
/// gradients are complete. Results that are not floating, or are undefined, stay out of the graph.
template <detail::TensorList Results, class Function>
Results record(const char* name, Results results, std::span<const Operand> inputs, Function backward) {
  if (detects_anomaly()) detail::check_for_anomaly(name, std::span<Tensor>(results), inputs);
  if (!detail::must_record(inputs)) return results;

  detail::attach(name, results, inputs,
                 std::make_unique<detail::BackwardClosure<Function>>(std::move(backward)));
  return results;
}

template <detail::TensorList Results, class Function>
Results record(const char* name, Results results, std::initializer_list<Operand> inputs, Function backward) {
  return record(name, std::move(results), std::span(inputs.begin(), inputs.size()), std::move(backward));
}

}  // namespace tandem::autograd
