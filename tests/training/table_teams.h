#pragma once

#include "two_teams.h"

// The models of two_teams.h on ShardedTables, from the same first weights.
namespace tandem::test {

/// Stands for the number of predicting ranks when every rank trains both models.
inline constexpr int together = -1;

struct TableLayout {
  int predictors = together;
  bool is_sharded = true;
  bool world_owns_output = false;  ///< Or else the team that uses it.
};

/// Weights are drawn in the order of the members.
struct TableModels {
  TableModels(const dist::Group& owners_of_words, const dist::Group& owners_of_output);

  dist::ShardedTable words;
  nn::Linear mix;
  dist::ShardedTable output;
  Classifier classifier;
};

class TableTrainer {
 public:
  TableTrainer(const dist::Group& world, const TableLayout& layout, const Recipe& recipe);

  /// This rank's part of a global batch, or of none if it does not train that model.
  Batch part(const Batch& global, bool for_predictor) const;

  void step(const Batch& predicted, const Batch& classified);

  /// Checks that this rank's weights are those of `reference`, or its rows of them.
  void check_against(const Models& reference) const;

  NamedTensors parameters() const;

  Recipe recipe;
  Role role;
  bool holds_output;
  dist::Group team;
  TableModels models;
  dist::GradientSync sync;
  std::unique_ptr<optim::Optimizer> optimizer;
  Tensor norm;

 private:
  void add_micro_batch(const Batch& predicted, const Batch& classified, bool is_last);
};

void check_tables_against_one_process(const dist::Group& world, const TableLayout& layout,
                                      const Recipe& recipe);

/// The rows of `whole` that a rank of `owners` has.
Tensor own_rows_of(const Tensor& whole, const dist::Group& owners);

}  // namespace tandem::test
