#pragma once

#include <functional>

#include <tandem/distributed/group.h>

#include "report.h"

namespace tandem::examples {

/// The flags that every program takes.
struct CommonSettings {
  int64_t ranks = 0;
  std::string device = "auto";
  std::string transport = "auto";
  int64_t threads = 0;
  uint64_t seed = 0;
  std::string precision = "float32";
  std::string checkpoint;
  int64_t checkpoint_every = 1000;
  bool skip_non_finite = false;
  int64_t memory_megabytes = 1024;
  std::string report;
  std::string logdir;
  std::vector<int64_t> parts;
  std::vector<std::string> may_change;

  bool ranks_were_given = false;
  int64_t least_ranks = 0;  ///< Raises the default number of ranks.
  int64_t own_part = 1;     ///< Of `parts`, once the ranks have started.

  bool lets_change(const std::string& name) const;

  /// For a loader, in bytes.
  int64_t memory_budget() const { return memory_megabytes << 20; }

  /// This rank's part of its team's batches, by `--parts`. All of the team's ranks call it.
  Shard shard(const dist::Group& team) const;
};

/// What a job throws on all ranks to end early, and successfully.
struct Stopped {
  int64_t steps;
};

using Job = std::function<void(const dist::Group& world, Report& report)>;

/// Starts the ranks, runs `job` on each, seeded alike, and writes rank 0's report. Returns the exit status: 1
/// if the job failed, or its results could not be written.
int run_job(CommonSettings& settings, const Job& job);

}  // namespace tandem::examples
