#include "layout.h"

#include <tandem/core/error.h>

namespace tandem::examples {
namespace {

int64_t cbow_ranks(const dist::Group& world, const std::vector<int64_t>& teams) {
  if (teams.empty()) return world.size() / 2;
  if (teams[0] + teams[1] == world.size()) return teams[0];

  throw Error("--teams " + std::to_string(teams[0]) + "," + std::to_string(teams[1]) + " needs " +
              std::to_string(teams[0] + teams[1]) + " ranks, but the job has " +
              std::to_string(world.size()));
}

/// Sharding divides the update among the ranks, for more rounds of exchanges. A small table has too few rows
/// to repay them.
bool shards(const std::string& tables, int64_t table_bytes) {
  return tables == "auto" ? table_bytes >= 1 << 20 : tables == "sharded";
}

}  // namespace

Layout::Layout(const dist::Group& world, const LayoutOptions& options, int64_t table_bytes)
    : together(options.together || world.size() == 1),
      trains_cbow(world.rank() < cbow_ranks(world, options.teams) || together),
      trains_classifier(!trains_cbow || together),
      share(options.share),
      // Two teams of one rank that share nothing have nobody to divide a table with.
      sharded(world.size() > (share || together ? 1 : 2) && shards(options.tables, table_bytes)),
      // With two ranks, CBOW's keeps its output table, which saves half the traffic.
      world_owns_all(sharded && share && world.size() > 2),
      world(world),
      team(together ? world : world.split(trains_cbow ? "cbow" : "classifier")),
      word_owners(world.device()),
      output_owners(world.device()) {
  if (!sharded) return;

  word_owners = share ? world : team;
  output_owners = world_owns_all ? world : team;
}

}  // namespace tandem::examples
