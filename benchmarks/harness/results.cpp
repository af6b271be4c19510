#include "results.h"

#include <cstdio>
#include <cstring>
#include <fstream>

#include <nlohmann/json.hpp>

#include <tandem/core/error.h>

namespace tandem::bench {

void Results::print_heading() const {
  if (!prints) return;

  std::printf("%s, ranks: %d, threads each: %d\n", hardware.c_str(), ranks, threads);
  if (quick)
    std::printf("A %s run: it checks results, and shows no times.\n", simulated ? "simulated" : "quick");
  std::printf("%-36s %-22s %14s %8s\n", "case", "variant", "median", "spread");
}

void Results::add(const Measurement& measurement) {
  measurements_.push_back(measurement);
  if (!prints) return;

  std::printf("%-36s %-22s", measurement.case_name.c_str(), measurement.variant.c_str());

  if (quick) {
    std::printf(" %14s", "checked");
  } else if (measurement.is_memory) {
    std::printf(" %11.1f MB", measurement.timing.median / 1e6);
  } else {
    const Timing& timing = measurement.timing;
    std::printf(" %11.2f us %7.1f%%", timing.median * 1e6, 100 * (timing.high - timing.low) / timing.median);

    if (measurement.bytes > 0) std::printf(" %10.2f GB/s", measurement.bytes / timing.median / 1e9);
    if (measurement.flops > 0) std::printf(" %10.3f TFLOP/s", measurement.flops / timing.median / 1e12);
  }

  std::printf("\n");
  std::fflush(stdout);
}

void Results::add_failure(const std::string& case_name, const std::string& error) {
  failures_.push_back({case_name, error});
  if (prints) std::printf("%-36s FAILED: %s\n", case_name.c_str(), error.c_str());
}

void Results::write_json() const {
  if (json_path.empty()) return;

  using Json = nlohmann::ordered_json;

  Json all = {{"device", device},         {"hardware", hardware},     {"threads", threads},
              {"ranks", ranks},           {"quick", quick},           {"simulated", simulated},
              {"results", Json::array()}, {"failures", Json::array()}};

  for (const Measurement& measurement : measurements_) {
    Json result = {{"case", measurement.case_name},
                   {"variant", measurement.variant},
                   {"bytes", measurement.bytes},
                   {"flops", measurement.flops},
                   {"unit", measurement.is_memory ? "B" : "s"}};

    if (!quick) {
      result["median"] = measurement.timing.median;
      result["low"] = measurement.timing.low;
      result["high"] = measurement.timing.high;
    }
    all["results"].push_back(result);
  }

  for (const Failure& failure : failures_) {
    all["failures"].push_back({{"case", failure.case_name}, {"error", failure.error}});
  }

  std::ofstream file(json_path);
  file << all.dump(2) << "\n";
  file.close();
  if (!file) throw Error("cannot write " + json_path + ": " + std::strerror(errno));
}

}  // namespace tandem::bench
