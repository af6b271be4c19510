#pragma once

#include <utility>

#include <tandem/core/internal/functors.h>

// What the back ends' update loops know of an optimizer. The rules themselves are in optim/algorithms.
namespace tandem::detail {

/// The step that a parameter is taking.
struct Step {
  int64_t number;  ///< From 1.
  bool is_row_sparse;
};

/// An optimizer's arithmetic, for host and device. A loop makes `rule(options, step)` once for a parameter,
/// and calls `rule(float& parameter, float grad, float& state...)` on each element. If the options decide how
/// much state there is, the call has an overload for each count.
template <class Options>
struct UpdateRule;

/// A rule may instead keep one float for each row. The row then moves against the `direction(parameter,
/// grad)` of its elements, times `rate_of_row(mean_square, state)`, which is given the mean square of the
/// directions.
template <class Options>
concept UpdatesRows = requires {
  &UpdateRule<Options>::rate_of_row;
};

/// The rule behind OptimizerKernels::assign.
struct Assign {};

template <>
struct UpdateRule<Assign> {
  TANDEM_HOST_DEVICE void operator()(float& target, float value) const { target = value; }
};

template <class Options>
TANDEM_HOST_DEVICE UpdateRule<Options> make_rule([[maybe_unused]] const void* options,
                                                 [[maybe_unused]] Step step) {
  if constexpr (std::is_empty_v<Options>) {
    return {};
  } else {
    return {*static_cast<const Options*>(options), step};
  }
}

/// The most state that `Rule` takes for an element, up to `limit`; or -1.
template <class Rule, int limit = 4, class... State>
constexpr int most_state() {
  constexpr int count = sizeof...(State);

  if constexpr (count > limit) {
    return -1;
  } else {
    constexpr int more = most_state<Rule, limit, float&, State...>();
    return more < 0 && std::is_invocable_v<Rule, float&, float, State...> ? count : more;
  }
}

/// Calls `function(std::make_index_sequence<count>())`, for a count of state that `Rule` takes.
template <class Rule, int most = most_state<Rule>(), class Function>
TANDEM_HOST_DEVICE void with_state_count(int count, Function function) {
  constexpr int fewer = most_state<Rule, most - 1>();

  if constexpr (fewer >= 0) {
    if (count < most) return with_state_count<Rule, fewer>(count, function);
  }
  function(std::make_index_sequence<most>());
}

}  // namespace tandem::detail
