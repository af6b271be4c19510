#include "launches.h"

#include <nlohmann/json.hpp>

#include "gpusim/counters.h"

namespace tandem::test {

bool is_simulated() {
  return gpusim::is_active();
}

Launches check_and_count(const ProductCase& product) {
  const ProductTrial trial(product);

  kernels().runtime.synchronize();
  gpusim::reset_counters();
  trial.run();
  kernels().runtime.synchronize();

  const std::string counted = gpusim::read_counters();
  CHECK(trial.fault() == std::string());
  if (counted.empty()) return {};

  const nlohmann::json counters = nlohmann::json::parse(counted);
  Launches launches = {.library_calls = counters.at("library_products").get<int>()};

  for (const auto& kernel : counters.at("kernels").items()) {
    launches.kernels += kernel.value().at("launches").get<int>();
    launches.shared_accesses += kernel.value().at("shared_accesses").get<int64_t>();
    launches.names += kernel.key();

    for (const auto& site : kernel.value().at("bank_conflicts_by_site").items()) {
      launches.conflict_sites.push_back(site.key());
    }
  }
  return launches;
}

}  // namespace tandem::test
