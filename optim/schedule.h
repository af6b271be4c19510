#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <vector>

#include <tandem/optim/optimizer.h>

namespace tandem::optim {

/// The factor on the learning rate in each step, counted from 0.
using Curve = std::function<double(int64_t step)>;

/// 1 / steps, 2 / steps, ..., and 1 from then on.
Curve warmup(int64_t steps);

struct StepDecayOptions {
  int64_t warmup = 0;
  int64_t every = 0;  ///< Steps between drops, counted from the end of the warm-up.
  double factor = 0.1;
};

Curve step_decay(const StepDecayOptions& options);

struct CosineDecayOptions {
  int64_t warmup = 0;
  int64_t steps = 0;  ///< Of the whole run, with the warm-up.
  double floor = 0;   ///< The factor at the end, and after it.
};

Curve cosine_decay(const CosineDecayOptions& options);

struct ScheduleOptions {
  /// The optimizer's groups whose rates it sets, numbered from 0 as they were added. By default all.
  std::vector<int> groups = {};
};

/// Sets each group's learning rate to the one that it began with, times a curve.
///
///   optim::Schedule schedule(adam, optim::cosine_decay({.warmup = 100, .steps = 10'000}));
///   optim::Schedule own_layers(sgd, optim::warmup(100), {.groups = {0}});
///
/// Its state is the step and those first rates. The curve is the program's, so a resumed run may change it.
class Schedule : public Stateful {
 public:
  /// Sets the rates of step 0. A schedule for all groups is made after the last is added.
  Schedule(Optimizer& optimizer, Curve curve, const ScheduleOptions& options = {});
  Schedule(Schedule&&) = default;
  Schedule& operator=(Schedule&&) = default;

  /// Sets the next step's rates. Call it after the optimizer's step, outside a captured one.
  void step();

  StateDict state_dict() const override;
  void load_state_dict(const StateDict& state) override;

 private:
  using Rates = std::map<int, double>;  ///< By group.

  void move_to(int64_t step, const Rates& base_rates);

  detail::Follower<Optimizer> optimizer_;
  Curve curve_;
  bool is_for_all_groups_;
  Rates base_rates_;
  int64_t step_ = 0;
  uint64_t number_ = 0;  ///< Tells it from other schedules, once it has stepped.
};

}  // namespace tandem::optim
