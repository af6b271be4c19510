#pragma once

#include <string>
#include <vector>

#include <tandem/distributed/group.h>

namespace tandem::examples {

struct LayoutOptions {
  std::string tables = "auto";      ///< Or "replicated", or "sharded".
  std::vector<int64_t> teams = {};  ///< The ranks of CBOW and of the classifier. Without them, half each.
  bool together = false;            ///< Every rank trains both models.
  bool share = true;                ///< The models have one word table.
};

/// What this rank trains, and with whom.
struct Layout {
  /// Collective.
  Layout(const dist::Group& world, const LayoutOptions& options, int64_t table_bytes);

  bool together;
  bool trains_cbow;
  bool trains_classifier;
  bool share;
  bool sharded;
  bool world_owns_all;  ///< The classifier's ranks own rows of CBOW's output table too.

  dist::Group world;
  dist::Group team;

  // The ranks that divide a table's rows among them. Of a replicated table, each rank owns a whole copy.
  dist::Group word_owners;
  dist::Group output_owners;
};

}  // namespace tandem::examples
