#pragma once

#include <string>
#include <vector>

namespace tandem::tools {

inline constexpr int bad_usage_status = 2;

struct RunOptions {
  std::vector<std::string> command;  ///< The program and its arguments.

  int ranks_per_node = 1;
  int nodes = 1;
  int node = 0;
  std::string master_address;
  int master_port = 0;  ///< 0: a free one for one node, and 29500 for several.

  int max_restarts = 0;
  double deadline = 300;

  std::vector<std::string> variables;  ///< "NAME=value" of those that stood in for flags.
};

/// The number that "gpu", "cpu" or "auto" stands for on this machine. Any other word comes back as it is.
std::string spell_out_ranks(const std::string& word);

/// `tandem run`: starts this machine's ranks, and sees them to their end.
int run(const RunOptions& options);

}  // namespace tandem::tools
