#include <CLI/CLI.hpp>

#include <tandem/core/internal/descriptors.h>
#include <tandem/core/internal/gpus.h>
#include <tandem/core/settings.h>
#include <tandem/distributed/init.h>

#include "suite.h"

using namespace tandem;

namespace {

struct Settings {
  std::string device = "auto";
  int ranks = 1;
  int threads = 0;
  std::string json;
  std::string filter;
  bool quick = false;
};

int run(const Settings& settings) {
  const std::map<std::string, dist::DeviceKind> kinds = {{"auto", dist::DeviceKind::automatic},
                                                         {"cpu", dist::DeviceKind::cpu},
                                                         {"cuda", dist::DeviceKind::cuda}};
  const dist::Group world =
      dist::init({.ranks = settings.ranks, .device = kinds.at(settings.device), .threads = settings.threads});

  bench::Results results;
  results.device = world.device().is_cuda() ? "cuda" : "cpu";
  results.hardware = device_name(world.device());
  results.threads = num_threads();
  results.ranks = world.size();
  results.simulated = detail::is_simulated(results.hardware);
  results.quick = settings.quick || results.simulated;
  results.prints = world.rank() == 0;
  results.json_path = world.rank() == 0 ? settings.json : "";

  results.write_json();
  results.print_heading();

  bench::Suite suite(world, settings.filter, results);
  bench::run_benchmarks(suite);

  if (results.empty() && !settings.filter.empty()) {
    throw Error("no case has '" + settings.filter + "' in its name");
  }

  detail::flush_standard_output();
  return results.has_failures() ? 1 : 0;
}

}  // namespace

int main(int argc, char** argv) {
  Settings settings;

  CLI::App app("Checks each case's result, then times it. The spread is between the quartiles.");
  app.add_option("--device", settings.device, "Where to run")->check(CLI::IsMember({"auto", "cpu", "cuda"}));
  app.add_option("--ranks", settings.ranks, "Processes (default: 1)")->check(CLI::Range(1, 1024));
  app.add_option("--threads", settings.threads, "CPU threads for each rank (default: its share of the cores)")
      ->check(CLI::Range(1, 1024));
  app.add_option("--json", settings.json, "Write the results to this file");
  app.add_option("--filter", settings.filter, "Run only the cases whose names contain this");
  app.add_flag("--quick", settings.quick, "Check tiny cases, and show no times");
  CLI11_PARSE(app, argc, argv);

  try {
    return run(settings);
  } catch (const std::exception& error) {
    return dist::report_failure(error);
  }
}
