#include <algorithm>

#include <tandem/core/hooks.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/graph_cache.h>
#include <tandem/core/internal/hash.h>
#include <tandem/core/internal/host_mirror.h>
#include <tandem/core/profiler.h>
#include <tandem/core/settings.h>

namespace tandem::detail {
namespace {

/// Each graph holds the memory of a step's activations, so only those used last are kept.
constexpr size_t max_variants = 16;

uint64_t signature_of(std::span<const Tensor> inputs, StepModes& modes) {
  Hash hash;
  hash.add(modes.signature());
  hash.add(Hooks::signature());
  hash.add(static_cast<uint64_t>(precision()));
  hash.add(static_cast<uint64_t>(product_kernel()));

  for (const Tensor& input : inputs) {
    hash.add(input.defined());
    if (!input.defined()) continue;

    hash.add(static_cast<uint64_t>(input.dtype()));
    hash.add(has_mirror(input));
    hash.add(input.dim());
    for (const int64_t size : input.shape()) {
      hash.add(size);
    }
  }
  return hash.value();
}

/// Clears that bit of each number, and returns whether any was set.
bool take_flags(GraphCache::Key& numbers, int bit = 0) {
  bool any = false;
  for (uint64_t& number : numbers) {
    any |= number >> bit & 1;
    number &= ~(uint64_t{1} << bit);
  }
  return any;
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

const std::vector<Tensor>& GraphCache::run(std::span<const Tensor> inputs, const Step& step) {
  Runtime& runtime = backend(device_).runtime;

  // Inside another step's capture, this one becomes part of that graph.
  if (runtime.is_capturing()) return eager_results_ = step(inputs);

  const ProfilerRange range("captured step");
  check_inputs(inputs, device_);
  runtime.throw_if_failed();

  // The graph is nearly always the one used last, so whether that has room travels with the signature.
  const uint64_t signature = signature_of(inputs, modes_);
  const Variant* last = variants_.empty() ? nullptr : &variants_.front();
  const bool outgrows_last = last && last->signature == signature && outgrow(inputs, *last);

  Key& key = gather(signature << 4 | uint64_t{detects_anomaly()} << 3 | uint64_t{has_lost_a_tensor()} << 1 |
                    outgrows_last);
  bool is_outgrown = take_flags(key);
  if (take_flags(key, 1)) variants_.clear();
  if (take_flags(key, 3)) return eager_results_ = step(inputs);

  const StepModes::Watching watching(modes_);

  // The first call is eager, so that whatever is set up on first use is not set up again at each replay.
  Variant* variant = find_variant(key);
  if (variant == nullptr) {
    eager_results_ = step(inputs);
    add_variant(key, signature);
    return eager_results_;
  }

  if (variant != last) is_outgrown = variant->can_be_outgrown && on_any_rank(outgrow(inputs, *variant));
  if (variant->graph == nullptr || is_outgrown) capture(*variant, inputs, step);

  variant->replay.run_host_work();
  variant->inputs->load(inputs);
  variant->graph->launch();
  return variant->results;
}

GraphCache::Variant* GraphCache::find_variant(const Key& key) {
  const auto found = std::ranges::find(variants_, key, &Variant::key);
  if (found == variants_.end()) return nullptr;

  variants_.splice(variants_.begin(), variants_, found);
  return &variants_.front();
}

void GraphCache::add_variant(const Key& key, uint64_t signature) {
  variants_.push_front({.key = key, .signature = signature});
  if (variants_.size() > max_variants) variants_.pop_back();
}

bool GraphCache::has_lost_a_tensor() const {
  return std::ranges::any_of(variants_, &Replay::has_lost_a_tensor, &Variant::replay);
}

bool GraphCache::on_any_rank(bool is_so) {
  return take_flags(gather(is_so));
}

bool GraphCache::outgrow(std::span<const Tensor> inputs, const Variant& variant) {
  if (variant.reservations.is_empty()) return false;

  variant.inputs->load_mirrors(inputs);
  return !variant.reservations.suffice();
}

void GraphCache::capture(Variant& variant, std::span<const Tensor> inputs, const Step& step) {
  if (!variant.inputs) variant.inputs.emplace(inputs);

  const GraphInputs& own = *variant.inputs;
  own.load_mirrors(inputs);

  // The memory of a graph that is outgrown can serve the next.
  variant.results.clear();
  variant.graph = nullptr;

  variant.graph = record([&] {
    const Reservations::Recording recording(variant.reservations, own);
    const Replay::Recording host_side(variant.replay);
    variant.results = step(own.tensors());

    // A result may come back as the next input, which loading another input must not overwrite.
    for (Tensor& result : variant.results) {
      if (result.defined()) result = own.holds(result) ? result.detach().clone() : result.detach();
    }
  });
  variant.can_be_outgrown = on_any_rank(!variant.reservations.is_empty());
}

}  // namespace tandem::detail
