#pragma once

#include <functional>

#include <tandem/distributed/monitor.h>

#include "report.h"

namespace tandem::examples {

/// Plots a loss without waiting for the device: the values gather there until `flush`.
class LossCurve {
 public:
  /// It does nothing unless it `is_on`. Its points are means over `group`, whose ranks all make each call.
  LossCurve(Report& report, std::string name, dist::Group group, int64_t last_step, bool is_on);

  /// A mean over this rank's `count` samples.
  void add(const Tensor& loss, int64_t count, int64_t step);
  void flush();

 private:
  Report& report_;
  std::string name_;
  dist::Group group_;
  int64_t last_step_;

  Tensor values_;
  std::vector<float> counts_;
  std::vector<int64_t> steps_;
};

/// Watches a training loop, and shows its progress on rank 0's standard error: a bar on a terminal, and
/// otherwise a line now and then. The clock starts when all ranks have made one, and stops when all have
/// finished.
class Progress {
 public:
  /// Of the run's `steps`, those before `first_step` were done before a resume.
  Progress(const dist::Group& world, Report& report, int64_t steps, int64_t first_step = 0)
      : Progress(world, world, report, steps, first_step) {}

  /// For teams that train different models. `team` is this rank's.
  Progress(const dist::Group& world, const dist::Group& team, Report& report, int64_t steps,
           int64_t first_step);

  /// Counts a step in which this rank trained on `samples`. `loss` is read only when it is shown,
  /// since reading waits for the device.
  void advance(const Tensor& loss, int64_t samples);

  /// `describe` is given the steps a second, and says more about that rate, or nothing.
  void show_with_rate(std::function<std::string(double)> describe) { describe_rate_ = std::move(describe); }

  /// A line that stays, after the number of the step.
  void note(const std::string& line) const;

  /// Shows where each rank's time went, and reports that, `steps` and `steps_per_second`. All ranks call it.
  /// Returns the loop's seconds.
  double finish();

 private:
  void show_loss(const Tensor& loss);
  void show(double seconds, const std::string& ending) const;

  Report& report_;
  int64_t steps_;
  int64_t first_step_;
  int64_t step_;

  bool shows_;
  bool on_terminal_;
  bool is_simulated_;
  bool has_warned_ = false;
  double last_shown_ = 0;

  std::function<std::string(double)> describe_rate_;
  LossCurve curve_;
  dist::Monitor monitor_;
  double start_;
};

}  // namespace tandem::examples
