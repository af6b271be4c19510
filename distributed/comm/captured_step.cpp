#include <algorithm>
#include <list>
#include <optional>

#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/graph_inputs.h>
#include <tandem/core/internal/hash.h>
#include <tandem/core/internal/waits.h>
#include <tandem/distributed/captured_step.h>
#include <tandem/distributed/comm/group_impl.h>

namespace tandem::detail {
namespace {

/// Each graph holds the memory of a step's activations, so only those used last are kept.
constexpr size_t max_variants = 16;

uint64_t signature_of(std::span<const Tensor> inputs) {
  Hash hash;

  for (const Tensor& input : inputs) {
    hash.add(input.defined());
    if (!input.defined()) continue;

    hash.add(static_cast<uint64_t>(input.dtype()));
    hash.add(input.dim());
    for (const int64_t size : input.shape()) {
      hash.add(size);
    }
  }
  return hash.value();
}

void check_inputs(std::span<const Tensor> inputs, Device device) {
  for (const Tensor& input : inputs) {
    if (!input.defined()) continue;

    if (input.device() != device) {
      fail("CapturedStep: the input of shape ", input.shape(), " is on ", input.device(),
           ", but the step runs on ", device);
    }
    if (input.requires_grad()) {
      fail("CapturedStep: the input of shape ", input.shape(),
           " requires grad, but the graph would work on a copy; let the function refer to it instead");
    }
  }
}

}  // namespace

class StepGraphs::State {
 public:
  explicit State(const dist::Group& group)
      : group_(group), runtime_(backend(group.device()).runtime), signatures_(group.size()) {}

  const std::vector<Tensor>& run(std::span<const Tensor> inputs, const Step& step) {
    // Inside another step's capture, this one becomes part of that graph.
    if (runtime_.is_capturing()) return eager_results_ = step(inputs);

    const ProfilerRange range("captured step");
    check_inputs(inputs, group_.device());
    runtime_.throw_if_failed();
    agree_on_signatures(inputs);

    // The first call is eager, so that whatever is set up on first use is not set up again at each replay.
    Variant* variant = find_variant();
    if (variant == nullptr) {
      eager_results_ = step(inputs);
      add_variant();
      return eager_results_;
    }

    if (variant->graph == nullptr) capture(*variant, inputs, step);

    variant->inputs->load(inputs);
    variant->graph->launch();
    return variant->results;
  }

 private:
  /// The step for one combination of all ranks' input shapes.
  struct Variant {
    std::vector<uint64_t> signatures;
    std::optional<GraphInputs> inputs = {};
    std::vector<Tensor> results = {};
    std::unique_ptr<Graph> graph = {};
  };

  /// NCCL needs all ranks to replay graphs that they captured together. Since every rank sees the same
  /// sequence of signatures, they all run, capture, replay and evict alike.
  void agree_on_signatures(std::span<const Tensor> inputs) {
    // A graph times its waits for other ranks only if it was captured under a Monitor.
    const uint64_t mine = signature_of(inputs) + (group_.size() > 1 && waits_are_timed());

    if (group_.size() == 1) {
      signatures_[0] = mine;
    } else {
      group_.impl().all_gather_bytes("CapturedStep", signatures_.data(), &mine, sizeof mine);
    }
  }

  Variant* find_variant() {
    const auto found = std::find_if(variants_.begin(), variants_.end(), [&](const Variant& variant) {
      return variant.signatures == signatures_;
    });
    if (found == variants_.end()) return nullptr;

    variants_.splice(variants_.begin(), variants_, found);
    return &variants_.front();
  }

  void add_variant() {
    variants_.push_front({.signatures = signatures_});
    if (variants_.size() > max_variants) variants_.pop_back();
  }

  void capture(Variant& variant, std::span<const Tensor> inputs, const Step& step) {
    variant.inputs.emplace(inputs);
    const GraphInputs& own = *variant.inputs;

    variant.graph = capture_with_collectives(group_.device(), [&] {
      variant.results = step(own.tensors());

      // A result may come back as the next input, which loading another input must not overwrite.
      for (Tensor& result : variant.results) {
        if (result.defined()) result = own.holds(result) ? result.detach().clone() : result.detach();
      }
    });
  }

  dist::Group group_;
  Runtime& runtime_;
  std::vector<uint64_t> signatures_;  ///< Of each rank's inputs in this call.
  std::list<Variant> variants_;       ///< The most recently used first.
  std::vector<Tensor> eager_results_;
};

StepGraphs::StepGraphs(const dist::Group& group) {
  if (backend(group.device()).runtime.can_capture() && group.impl().can_capture()) {
    state_ = std::make_unique<State>(group);
  }
}

StepGraphs::StepGraphs(StepGraphs&&) noexcept = default;
StepGraphs::~StepGraphs() = default;

const std::vector<Tensor>& StepGraphs::run(std::span<const Tensor> inputs, const Step& step) {
  return state_->run(inputs, step);
}

}  // namespace tandem::detail
