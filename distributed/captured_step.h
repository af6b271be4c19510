#pragma once

#include <functional>
#include <memory>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include <tandem/core/bags.h>
#include <tandem/distributed/group.h>

namespace tandem::detail {

/// The part of CapturedStep that does not depend on the step's type.
class StepGraphs {
 public:
  using Step = std::function<std::vector<Tensor>(std::span<const Tensor> inputs)>;

  explicit StepGraphs(const dist::Group& group);
  StepGraphs(StepGraphs&&) noexcept;
  ~StepGraphs();

  /// Whether the device and the group allow capture.
  bool enabled() const { return state_ != nullptr; }

  /// Calls, captures or replays `step`. The results are kept until the next call.
  const std::vector<Tensor>& run(std::span<const Tensor> inputs, const Step& step);

 private:
  class State;
  std::unique_ptr<State> state_;
};

/// Visits a tensor, or each tensor of some bags or of a batch.
template <class Input, class Visitor>
void for_each_tensor(Input& input, const Visitor& visit) {
  if constexpr (std::is_same_v<std::remove_const_t<Input>, Tensor>) {
    visit(input);
  } else if constexpr (std::is_same_v<std::remove_const_t<Input>, Bags>) {
    for (auto* tensor : {&input.offsets, &input.end, &input.ids, &input.weights}) {
      visit(*tensor);
    }
  } else {
    static_assert(
        requires { input.begin(); },
        "a captured step takes tensors and batches: any other value would be frozen into its graph");

    for (auto& tensor : input) {
      visit(tensor);
    }
  }

  if constexpr (requires { input.bag_parts(); }) {
    for (auto& parts : input.bag_parts()) {
      for (auto* tensor : {&parts.end, &parts.ids, &parts.weights}) {
        visit(*tensor);
      }
    }
  }
}

}  // namespace tandem::detail

namespace tandem::dist {

/// Runs a whole training step as one CUDA graph. On the CPU, or over Gloo, it just calls the function.
///
///   dist::CapturedStep step(world, [&](const data::Batch& batch) {
///     sgd.zero_grad();
///     const Tensor loss = mse_loss(model(batch[0]), batch[0]);
///     sync.backward(loss, batch.size());
///     sgd.step();
///     return loss;
///   });
///
///   for (const data::Batch& batch : loader) step(batch);
///
/// The function takes tensors, bags and batches, and returns nothing, a Tensor or a std::vector<Tensor>. The
/// first call with given shapes runs it, the second captures it, and later ones replay the graph without
/// running it: so its branches and host numbers are frozen, and it cannot read a tensor's value. The next
/// call may overwrite a returned tensor; clone what must last longer. A batch that needs more rows of a table
/// than any before is captured anew.
template <class Function>
class CapturedStep {
 public:
  /// `group` holds every rank that the step communicates with, and they all make each call together.
  CapturedStep(const Group& group, Function function) : function_(std::move(function)), graphs_(group) {}

  /// For a step that does not communicate.
  CapturedStep(Device device, Function function) : CapturedStep(Group(device), std::move(function)) {}

  template <class... Inputs>
  auto operator()(const Inputs&... inputs) {
    using Result = decltype(function_(inputs...));
    if (!graphs_.enabled()) return function_(inputs...);

    detail::PooledVector<Tensor> tensors;
    (detail::for_each_tensor(inputs, [&](const Tensor& tensor) { tensors.push_back(tensor); }), ...);

    const auto step = [&](std::span<const Tensor> replacements) { return call_on(replacements, inputs...); };
    [[maybe_unused]] const std::vector<Tensor>& results = graphs_.run(tensors, std::cref(step));

    if constexpr (std::is_same_v<std::remove_const_t<Result>, Tensor>) {
      return results.front();
    } else if constexpr (!std::is_void_v<Result>) {
      return results;
    }
  }

 private:
  /// Calls the function on copies of the inputs that hold `replacements` in place of their tensors.
  template <class... Inputs>
  std::vector<Tensor> call_on(std::span<const Tensor> replacements, Inputs... inputs) {
    [[maybe_unused]] auto next = replacements.begin();
    (detail::for_each_tensor(inputs, [&](Tensor& tensor) { tensor = *next++; }), ...);

    if constexpr (std::is_void_v<decltype(function_(inputs...))>) {
      function_(inputs...);
      return {};
    } else {
      return {function_(inputs...)};
    }
  }

  Function function_;
  detail::StepGraphs graphs_;
};

}  // namespace tandem::dist
