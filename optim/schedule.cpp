#include <algorithm>
#include <atomic>
#include <cmath>
#include <numbers>

#include <tandem/core/factories.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/state_check.h>
#include <tandem/optim/internal/optimizer_state.h>
#include <tandem/optim/schedule.h>

namespace tandem::optim {

using namespace detail;

namespace {

/// `decay` counts its steps from the end of the warm-up.
Curve after_warmup(const char* name, int64_t warmup, const Curve& decay) {
  if (warmup < 0) fail(name, ": the warm-up has ", warmup, " steps, but must have 0 or more");

  return [=](int64_t step) {
    return step < warmup ? static_cast<double>(step + 1) / warmup : decay(step - warmup);
  };
}

void check_fraction(const char* name, const char* option, double value) {
  if (!(value >= 0 && value <= 1)) fail(name, ": ", option, " is ", value, ", but must be from 0 to 1");
}

constexpr const char* its_optimizer = "Schedule: its optimizer";
constexpr std::string_view rate_prefix = "base_lr.";

std::string rate_key(int group) {
  return text(rate_prefix, group);
}

}  // namespace

Curve warmup(int64_t steps) {
  return after_warmup("warmup", steps, [](int64_t) { return 1.0; });
}

Curve step_decay(const StepDecayOptions& options) {
  if (options.every < 1) fail("step_decay: every is ", options.every, ", but must be at least 1");
  check_fraction("step_decay", "factor", options.factor);

  return after_warmup("step_decay", options.warmup, [=](int64_t step) {
    const int64_t drops = step / options.every;
    return std::pow(options.factor, drops);
  });
}

Curve cosine_decay(const CosineDecayOptions& options) {
  if (options.steps < options.warmup) {
    fail("cosine_decay: steps is ", options.steps, ", but must include the ", options.warmup,
         " of the warm-up");
  }
  check_fraction("cosine_decay", "floor", options.floor);

  return after_warmup("cosine_decay", options.warmup, [=](int64_t step) {
    const int64_t length = options.steps - options.warmup;
    if (step >= length) return options.floor;

    return options.floor + (1 - options.floor) * (1 + std::cos(std::numbers::pi * step / length)) / 2;
  });
}

Schedule::Schedule(Optimizer& optimizer, Curve curve, const ScheduleOptions& options)
    : optimizer_(optimizer), curve_(std::move(curve)), is_for_all_groups_(options.groups.empty()) {
  if (!curve_) fail("Schedule: the curve is empty");

  Rates rates;
  for (int group = 0; is_for_all_groups_ && group < optimizer.num_groups(); ++group) {
    rates[group] = optimizer.lr(group);
  }
  for (const int group : options.groups) {
    rates[group] = optimizer.lr(group);
  }
  move_to(0, rates);
}

void Schedule::step() {
  static std::atomic<uint64_t> schedules_stepped = 0;

  const OptimizerState& optimizer = *optimizer_.get(its_optimizer).state_;
  const bool has_stepped = number_ != 0;
  if (!has_stepped) number_ = ++schedules_stepped;

  for (const auto& [group, rate] : base_rates_) {
    const uint64_t last = std::exchange(optimizer.group(group).last_schedule, number_);
    if (!has_stepped || last == number_ || last == 0) continue;

    fail("Schedule: it takes turns with another on group ", group, ", and each undoes the other's rate; ",
         "give one schedule the product of their curves");
  }
  move_to(step_ + 1, base_rates_);
}

void Schedule::move_to(int64_t step, const Rates& base_rates) {
  Optimizer& optimizer = optimizer_.get(its_optimizer);

  if (is_for_all_groups_ && optimizer.num_groups() != std::ssize(base_rates)) {
    fail("Schedule: it was made for ", base_rates.size(), " of the optimizer's ", optimizer.num_groups(),
         " groups; add all groups first, or name its groups in the options");
  }

  const double factor = curve_(step);
  if (!std::isfinite(factor) || factor < 0) {
    fail("Schedule: the curve gives ", factor, " for step ", step, ", but must be finite and at least 0");
  }

  for (const auto& [group, rate] : base_rates) {
    optimizer.set_lr(rate * factor, group);
  }
  base_rates_ = base_rates;
  step_ = step;
}

StateDict Schedule::state_dict() const {
  StateDict state = {.tensors = {{"step", tensor<int64_t>({step_}).reshape({})}}};

  for (const auto& [group, rate] : base_rates_) {
    state.metadata[rate_key(group)] = number_text(rate);
  }
  return state;
}

void Schedule::load_state_dict(const StateDict& state) {
  const StateDict expected = state_dict();
  std::vector<std::string> mismatches = tensor_mismatches(expected, state);
  if (mismatches.empty() && state.at("step").item<int64_t>() < 0)
    mismatches.emplace_back("'step' is negative");

  Rates rates = base_rates_;
  for (auto& [group, rate] : rates) {
    rate = number_in(state, rate_key(group)).value_or(NAN);
    if (!std::isfinite(rate) || rate < 0)
      mismatches.push_back(text("group ", group, " has no learning rate"));
  }

  for (const auto& [key, rate] : state.metadata) {
    if (!key.starts_with(rate_prefix) || expected.metadata.contains(key)) continue;
    mismatches.push_back(
        text("it has more groups than this schedule, such as group ", key.substr(rate_prefix.size())));
  }

  throw_mismatches("the schedule", mismatches);
  move_to(state.at("step").item<int64_t>(), rates);
}

}  // namespace tandem::optim
