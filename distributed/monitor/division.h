#pragma once

#include <optional>
#include <string>
#include <vector>

#include <tandem/distributed/monitor.h>

namespace tandem::detail {

struct TeamLoad {
  std::string name;
  int ranks = 0;
  double work = 0;  ///< Seconds in which its ranks did not wait for others, summed.

  double work_per_rank() const { return work / ranks; }
};

struct Division {
  std::vector<TeamLoad> teams;  ///< None if every rank is to train all models.
  double speedup;
};

/// Another division of the ranks among the teams, if one would pay. It supposes that a team's work spreads
/// evenly over any number of ranks, and that the rest of the run's time stays.
std::optional<Division> better_division(const dist::Summary& summary);

}  // namespace tandem::detail
