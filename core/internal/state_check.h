#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <tandem/core/state.h>

// How `load_state_dict` finds all that does not fit before it changes anything.
namespace tandem::detail {

/// Which rows of a sharded table the tensor `name` is, as the state or else the tensor itself tells.
std::optional<StateDict::Rows> rows_in(const StateDict& state, const std::string& name);

/// The shape of the table of which a tensor of `shape` is `rows`.
Shape whole_shape(Shape shape, const std::optional<StateDict::Rows>& rows);

/// "the rows 1, 5, ... of 100"
std::string rows_text(const StateDict::Rows& rows);

/// A line for each tensor that is missing, unexpected, or of another shape or dtype. Floating dtypes fit
/// each other, and a whole table fits some of its rows.
std::vector<std::string> tensor_mismatches(const StateDict& expected, const StateDict& given);

/// The metadata entry `key`, if it exists and is a number.
std::optional<double> number_in(const StateDict& state, const std::string& key);

/// Throws one error that lists them all, if there are any.
void throw_mismatches(const std::string& receiver, const std::vector<std::string>& mismatches);

/// The function that a call of `load_state_dict` reaches.
const void* loading_function(const Stateful& object);

/// Throws what `load_state_dict` would, but changes nothing.
using StateCheck = std::function<void(const StateDict& state)>;

/// The check of a module or optimizer that does not override `load_state_dict`, which may then be given
/// stand-ins (see parts.h). It is fetched by loading an empty state, the probe.
StateCheck probe_for_check(Stateful& object);

/// What those start with. If `state` is the probe, it hands `check` over, and there is nothing to load.
bool answers_probe(const StateDict& state, StateCheck check);

}  // namespace tandem::detail
