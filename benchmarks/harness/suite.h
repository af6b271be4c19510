#pragma once

#include <functional>
#include <string>
#include <vector>

#include <tandem/distributed/group.h>

#include "results.h"

// A benchmark program defines `run_benchmarks`, and the harness is its `main`:
//
//   void tandem::bench::run_benchmarks(Suite& suite) {
//     suite.run("relu", [&] {
//       const Tensor x = randn({suite.size(1 << 26, 1000)}, {.device = suite.device()});
//       check_close("the result", relu(x), maximum(x.to(Device::cpu()), 0), 0);
//       suite.measure({{.work = [&] { relu(x); }, .bytes = 2.0 * x.nbytes(), .capture = true}});
//     });
//   }
namespace tandem::bench {

/// One way to do a case's work.
struct Variant {
  std::string name = "tandem";
  std::function<void()> work = {};

  double bytes = 0;  ///< The least that one call must move, for a bandwidth.
  double flops = 0;  ///< Of one call, for a rate.

  /// On a GPU, time replays of a graph of many calls, so that the host's launches do not count.
  bool capture = false;
};

class Suite {
 public:
  Suite(dist::Group world, std::string filter, Results& results);

  const dist::Group& world() const { return world_; }
  Device device() const { return world_.device(); }

  /// A quick run, and any run on a simulated GPU, only shows that the cases work.
  bool quick() const { return results_.quick; }
  int64_t size(int64_t full, int64_t tiny) const { return quick() ? tiny : full; }

  /// Runs a case, if its name contains the filter. An exception fails this case alone, unless there are other
  /// ranks, which would wait for this one.
  void run(const std::string& name, const std::function<void()>& body);

  /// Within a case: warms the variants up, then times them in turn, so that a drift in the machine's speed
  /// meets all alike. All ranks call it together.
  void measure(const std::vector<Variant>& variants);

  /// For work that takes many seconds, and has run once already: the faster of two calls.
  void measure_slow(const std::function<void()>& work);

  /// One call's `peak_growth` on the CPU, under the case's name and ", memory".
  void measure_memory(const std::string& variant, const std::function<void()>& work);

 private:
  dist::Group world_;
  std::string filter_;
  Results& results_;
  std::string case_name_;
};

void run_benchmarks(Suite& suite);

}  // namespace tandem::bench
