#pragma once

#include "runs.h"

namespace tandem::test {

/// A table that `owners` shard, beside a replicated layer. A group of one process holds the table whole.
struct TableModel : nn::Module {
  TableModel(const dist::Group& owners, int64_t rows, int64_t width)
      : table(add("table", dist::ShardedTable(owners, rows, width))) {
    to(owners.device());
  }

  dist::ShardedTable& table;
  nn::Linear& layer = add("layer", nn::Linear(3, 2));
};

/// A model and its optimizer, whose steps change each element by itself. So the state has the same bits on
/// any layout, and a row in the wrong place shows.
struct TableRun {
  explicit TableRun(const dist::Group& owners, int64_t rows = 11, int64_t width = 3, uint64_t seed = 1);

  void step(int steps = 1);
  void track_in(dist::Checkpoint& checkpoint, const dist::Group& world);

  /// Checks that it holds its part of all that `whole` has.
  void check_is_part_of(const TableRun& whole) const;

  TableModel model;
  optim::Adam adam;
};

void save_run(TableRun& run, const dist::Group& world, const std::string& folder);
void resume_run(TableRun& run, const dist::Group& world, const std::string& folder);

/// Checks that each tensor of `part` is that of `whole`, or the rows of it that `part` says.
void check_is_part_of(const StateDict& part, const StateDict& whole);

}  // namespace tandem::test
