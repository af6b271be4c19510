#include "suite.h"

#include <algorithm>

#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>

#include "resident.h"

namespace tandem::bench {
namespace {

constexpr int samples = 15;
constexpr int64_t most_calls_in_graph = 100;

/// Long enough that the clock's resolution, and the first launch of a sample, do not show.
double sample_seconds(Device device, const Variant& variant) {
  if (device.is_cpu()) return 0.02;
  return variant.capture ? 0.001 : 0.002;
}

/// Times one variant, in samples of many calls.
class Sampler {
 public:
  Sampler(const dist::Group& world, const Variant& variant, bool quick)
      : world_(world), variant_(variant), runtime_(detail::backend(world.device()).runtime) {
    // The first calls load code and fill caches, and a captured step makes its graph in the second.
    for (int call = 0; call < (quick ? 1 : 3); ++call) {
      variant.work();
    }
    if (!quick) calibrate();

    if (variant.capture && runtime_.can_capture()) {
      calls_in_graph_ = std::min(repeats_, most_calls_in_graph);
      graph_ = runtime_.capture([&] { repeat(calls_in_graph_, variant.work); });

      repeats_ = 1;
      if (!quick) calibrate();
    }
  }

  void take_sample() { seconds_.push_back(time_repeats() / (repeats_ * calls_in_graph_)); }

  Timing timing() {
    std::sort(seconds_.begin(), seconds_.end());
    const size_t last = seconds_.size() - 1;
    return {.median = seconds_[last / 2], .low = seconds_[last / 4], .high = seconds_[last - last / 4]};
  }

 private:
  static void repeat(int64_t count, const std::function<void()>& work) {
    for (int64_t i = 0; i < count; ++i) {
      work();
    }
  }

  /// Doubles the repeats until they fill a sample, which also warms up.
  void calibrate() {
    while (time_repeats() < sample_seconds(world_.device(), variant_)) {
      repeats_ *= 2;
    }
  }

  /// The slowest rank's time, so that all ranks decide alike.
  double time_repeats() {
    const std::function<void()> launch = [&] { graph_->launch(); };
    runtime_.synchronize();
    world_.barrier();

    // A GPU that is still busy with this launch does not wait for the host when its clock starts.
    if (graph_) launch();

    const double seconds = runtime_.time([&] { repeat(repeats_, graph_ ? launch : variant_.work); });

    const Tensor slowest = full({}, seconds);
    world_.all_reduce(slowest, dist::ReduceOp::max);
    return slowest.item();
  }

  const dist::Group& world_;
  const Variant& variant_;
  detail::Runtime& runtime_;

  std::unique_ptr<detail::Graph> graph_;
  int64_t calls_in_graph_ = 1;
  int64_t repeats_ = 1;
  std::vector<double> seconds_;
};

}  // namespace

Suite::Suite(dist::Group world, std::string filter, Results& results)
    : world_(std::move(world)), filter_(std::move(filter)), results_(results) {}

void Suite::run(const std::string& name, const std::function<void()>& body) {
  if (name.find(filter_) == std::string::npos) return;
  case_name_ = name;

  try {
    body();
  } catch (const std::exception& error) {
    if (world_.size() > 1) throw Error(name + ": " + error.what());
    results_.add_failure(name, error.what());
  }

  // After every case, so that a later crash or timeout loses nothing.
  results_.write_json();
}

void Suite::measure(const std::vector<Variant>& variants) {
  std::vector<Sampler> samplers;
  samplers.reserve(variants.size());

  for (const Variant& variant : variants) {
    samplers.emplace_back(world_, variant, quick());
  }

  for (int sample = 0; sample < (quick() ? 1 : samples); ++sample) {
    for (Sampler& sampler : samplers) {
      sampler.take_sample();
    }
  }

  for (size_t i = 0; i < variants.size(); ++i) {
    results_.add({.case_name = case_name_,
                  .variant = variants[i].name,
                  .timing = samplers[i].timing(),
                  .bytes = variants[i].bytes,
                  .flops = variants[i].flops});
  }
}

void Suite::measure_slow(const std::function<void()>& work) {
  detail::Runtime& runtime = detail::backend(device()).runtime;
  const auto [low, high] = std::minmax({runtime.time(work), runtime.time(work)});

  results_.add({.case_name = case_name_, .variant = "tandem", .timing = {low, low, high}});
}

void Suite::measure_memory(const std::string& variant, const std::function<void()>& work) {
  const double bytes = peak_growth(work);
  results_.add({.case_name = case_name_ + ", memory",
                .variant = variant,
                .timing = {bytes, bytes, bytes},
                .is_memory = true});
}

}  // namespace tandem::bench
