#pragma once

#include <functional>

#include <tandem/data/loader.h>
#include <tandem/distributed/gradient_sync.h>

#include "report.h"

// All ranks of the group make these calls together.
namespace tandem::examples {

/// The mean over all ranks' samples, from each rank's mean over its own `count`. NaN if there are none.
double mean_over_ranks(const dist::Group& group, double mean, int64_t count);

/// A second metric, for a pass that `evaluate` makes anyway.
class RunningMean {
 public:
  void add(const Tensor& mean, int64_t count);
  double over_ranks(const dist::Group& group) const { return mean_over_ranks(group, sum_ / count_, count_); }

 private:
  double sum_ = 0;
  int64_t count_ = 0;
};

struct Evaluation {
  int64_t rows_per_rank = 1024;  ///< In a batch. Fewer are taken if they would fill much of the budget.
  int64_t memory_budget = data::LoaderOptions().memory_budget;
};

/// Gives the mean over a batch.
using Metric = std::function<Tensor(const data::Batch&)>;

/// The mean of a metric over a dataset, counting each sample once. Throws if the result is not finite.
double evaluate(const dist::Group& group, const data::Dataset& dataset, const Metric& metric,
                const Evaluation& options = {});

/// The same for a metric that communicates: it is called for each batch of the loader's epoch, even an empty
/// one. A batch for which it returns an undefined tensor does not count.
double evaluate(const dist::Group& group, data::Loader loader, const Metric& metric);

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
