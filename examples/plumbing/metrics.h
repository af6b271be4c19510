#pragma once

#include <functional>

#include <tandem/data/loader.h>
#include <tandem/distributed/gradient_sync.h>

#include "report.h"

// All ranks of the group make these calls together.
namespace tandem::examples {

/// The mean over all ranks' samples, from each rank's mean over its own `count`. NaN if there are none.
double mean_over_ranks(const dist::Group& group, double mean, int64_t count);

struct Evaluation {
  int64_t rows_per_rank = 1024;  ///< In a batch. Fewer are taken if they would fill much of the budget.
  int64_t memory_budget = data::LoaderOptions().memory_budget;
};

/// Gives the mean over a batch.
using Metric = std::function<Tensor(const data::Batch&)>;

/// The mean of a metric over a dataset, counting each sample once. Throws if the result is not finite.
double evaluate(const dist::Group& group, const data::Dataset& dataset, const Metric& metric,
                const Evaluation& options = {});

/// Throws otherwise.
void check_finite(double loss);

/// Warns on rank 0 if `loss` is above `baseline`, which is that of `doing` something that takes no training.
void warn_if_worse(const dist::Group& group, double loss, double baseline, const char* doing);

/// The end of a loss curve. It stays on the device until it is read.
class RecentLosses {
 public:
  explicit RecentLosses(dist::Group group);

  /// A step's mean loss over this rank's `count` samples.
  void add(const Tensor& loss, int64_t count);

  /// For each of the last 100 steps, the mean over all ranks' samples.
  std::vector<double> means() const;

 private:
  static constexpr int64_t capacity = 100;

  dist::Group group_;
  Tensor losses_;  ///< Both are rings.
  std::vector<int64_t> counts_;
  int64_t steps_ = 0;
};

/// Sets `skipped_steps`, and warns of them, if `--skip-non-finite` skipped any.
void report_skipped_steps(const dist::Group& group, const dist::GradientSync& sync, Report& report);

}  // namespace tandem::examples
