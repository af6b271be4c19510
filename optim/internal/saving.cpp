#include <algorithm>
#include <optional>
#include <utility>

#include <tandem/core/factories.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/parts.h>
#include <tandem/core/internal/state_check.h>
#include <tandem/core/internal/table_tag.h>
#include <tandem/optim/internal/optimizer_state.h>

// An optimizer's state goes by parameter name, options too, so the order of groups does not matter:
// tensors "NAME.step", "NAME.exp_avg" and so on, and metadata "NAME.lr" and so on.
namespace tandem::detail {
namespace {

void check_is_whole_state_of(const char* algorithm, const StateDict& state) {
  const auto saved_by = state.metadata.find("algorithm");
  if (saved_by == state.metadata.end() || saved_by->second != algorithm) {
    fail("load_state_dict: this optimizer is ", algorithm, ", but the state is ",
         saved_by == state.metadata.end() ? "not an optimizer's" : saved_by->second + "'s");
  }

  if (!state.slices.empty()) {
    fail("load_state_dict: '", state.slices.begin()->first, "' is only one rank's slice; save a sharded ",
         "optimizer in a dist::Checkpoint, which joins the slices");
  }
}

/// Which rows of the whole table's state this rank has, if `parameter` is part of a sharded table.
std::optional<StateDict::Rows> rows_of(const DeclaredState& declared, const Tensor& parameter) {
  return declared.per == optim::Granularity::parameter ? std::nullopt : owned_rows(parameter);
}

/// In place if `tensor` exists, since a captured step may point at it. Otherwise the first step may want only
/// a slice of it on the device, so it waits in its file, or else on the host.
void restore_state(Tensor& tensor, const Tensor& saved, const DeclaredState& declared,
                   const Tensor& parameter, const std::optional<Slice>& slice) {
  const std::optional<StateDict::Rows> rows = rows_of(declared, parameter);
  const Leaf* leaf = leaf_of(parameter);

  if (!tensor.defined() && is_stand_in(saved) && !rows && leaf != nullptr && !leaf->is_local()) {
    tensor = saved;
    return;
  }

  if (!tensor.defined()) {
    tensor = empty(slice ? Shape{slice->end - slice->begin} : declared.shape_for(parameter.shape()),
                   {.device = rows ? parameter.device() : Device::cpu()});
  }
  slice ? load_run(tensor, saved, slice->begin) : load_rows(tensor, saved, rows);
}

}  // namespace

StateDict OptimizerState::state_dict() {
  StateDict state = {.metadata = {{"algorithm", name()}}};

  for (Slot& slot : slots_) {
    const Declared& rule = groups_[slot.group]->declared();

    state.tensors[slot.name + ".step"] = slot.step.defined() ? slot.step : zeros({}, {.dtype = DType::int64});

    for (size_t k = 0; k < rule.state.size(); ++k) {
      if (!slot.state[k].defined()) continue;

      // For good, since the next save may delete a stand-in's file.
      slot.state[k] = with_values(slot.state[k]).to(DType::float32);

      const std::string key = text(slot.name, ".", rule.state[k].name);
      const Tensor& tensor = state.tensors[key] = slot.state[k].detach();
      if (slot.slice) state.slices[key] = {.whole = slot.parameter.shape(), .offset = slot.slice->begin};

      if (const std::optional<StateDict::Rows> rows = rows_of(rule.state[k], slot.parameter)) {
        state.rows[key] = *rows;
        tensor.impl().table_tag = slot.parameter.impl().table_tag;
      } else if (owned_rows(slot.parameter)) {
        state.per_rank.push_back(key);
      }
    }

    for (const DeclaredOption& option : rule.options) {
      state.metadata[text(slot.name, ".", option.name)] = number_text(option.value());
    }
  }
  return state;
}

void OptimizerState::load_state_dict(const StateDict& state) {
  if (answers_probe(state, [this](const StateDict& given) { checked_options(given); })) return;

  const std::vector<std::vector<double>> options = checked_options(state);
  std::vector<Declared> before;

  for (int group = 0; group < num_groups(); ++group) {
    before.push_back(groups_[group]->declared());
    groups_[group]->set_values(options[group]);
  }
  for (Slot& slot : slots_)
    restore(slot, state, before[slot.group]);
}

/// Each group's. Throws unless all of `state` fits.
std::vector<std::vector<double>> OptimizerState::checked_options(const StateDict& state) const {
  check_is_whole_state_of(name(), state);

  std::vector<std::string> mismatches;
  std::vector<std::vector<double>> options;
  std::vector<Declared> after;

  for (int group = 0; group < num_groups(); ++group) {
    options.push_back(saved_options(state, group, mismatches));
    after.push_back(mismatches.empty() ? groups_[group]->declared_with(options.back())
                                       : groups_[group]->declared());
  }

  StateDict expected;
  for (const Slot& slot : slots_) {
    const std::string step_key = slot.name + ".step";
    expected.tensors[step_key] = zeros({}, {.dtype = DType::int64});
    if (!state.tensors.contains(step_key)) continue;

    const Tensor& step = state.at(step_key);
    const double steps = step.numel() == 1 ? step.item() : 0;
    if (steps < 0) mismatches.push_back(text("'", step_key, "' is negative"));

    // A parameter that was never updated may have no state yet.
    for (const DeclaredState& declared : after[slot.group].state) {
      const std::string key = text(slot.name, ".", declared.name);
      if (steps <= 0 && !state.tensors.contains(key)) continue;

      expected.tensors[key] = zeros({}).expand(declared.shape_for(slot.parameter.shape()));
      if (const auto rows = rows_of(declared, slot.parameter)) expected.rows[key] = *rows;
    }
  }

  for (std::string& mismatch : tensor_mismatches(expected, state))
    mismatches.push_back(std::move(mismatch));
  throw_mismatches("the optimizer", mismatches);
  return options;
}

/// Those of the group's first parameter, with which the others must agree.
std::vector<double> OptimizerState::saved_options(const StateDict& state, int group,
                                                  std::vector<std::string>& mismatches) const {
  const std::vector<DeclaredOption>& options = groups_[group]->declared().options;
  std::vector<double> values = groups_[group]->values();
  const Slot* first = nullptr;

  for (const Slot& slot : std::ranges::equal_range(slots_, group, {}, &Slot::group)) {
    if (!state.tensors.contains(slot.name + ".step")) continue;

    for (size_t index = 0; index < options.size(); ++index) {
      const std::string& option = options[index].name;
      const std::optional<double> value = number_in(state, text(slot.name, ".", option));

      if (!value || !options[index].can_hold(*value)) {
        mismatches.push_back(text("the ", option, " of '", slot.name, "' is missing, or not a number"));
      } else if (has_options_in_graph_ && index > 0 && *value != options[index].value()) {
        mismatches.push_back(text("'", slot.name, "' was saved with ", option, " ", *value,
                                  ", but a captured step has ", options[index].value(), "; load it first"));
      } else if (!first) {
        values[index] = *value;
      } else if (values[index] != *value) {
        mismatches.push_back(text("'", first->name, "' and '", slot.name,
                                  "' are in one group here, but were saved with ", option, " ", values[index],
                                  " and ", *value));
      }
    }
    if (!first) first = &slot;
  }
  return values;
}

/// The loaded options may call for other state than the slot had `before`.
void OptimizerState::restore(Slot& slot, const StateDict& state, const Declared& before) {
  const std::vector<Tensor> existing = std::exchange(slot.state, {});

  for (const DeclaredState& declared : groups_[slot.group]->declared().state) {
    Tensor& tensor = slot.state.emplace_back();
    for (size_t k = 0; k < existing.size(); ++k) {
      if (before.state[k].name == declared.name && !is_stand_in(existing[k])) tensor = existing[k];
    }

    if (const std::string key = text(slot.name, ".", declared.name); state.tensors.contains(key)) {
      restore_state(tensor, state.at(key), declared, slot.parameter, slot.slice);
    } else if (tensor.defined()) {
      tensor.fill_(declared.initial);
    }
  }

  if (!slot.step.defined()) slot.step = empty({}, {.dtype = DType::int64});
  slot.step.copy_(state.at(slot.name + ".step"));

  // A slot that was ready must be so again, since its next step may be the one that is captured.
  if (std::exchange(slot.options, {}).defined()) prepare(slot, slot.slice);
}

}  // namespace tandem::detail
