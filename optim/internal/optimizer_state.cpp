#include <tandem/core/factories.h>
#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/exact_sizes.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/parts.h>
#include <tandem/core/internal/replay.h>
#include <tandem/core/internal/sharded_storage.h>
#include <tandem/core/internal/storage.h>
#include <tandem/core/internal/table_tag.h>
#include <tandem/core/internal/tensor_impl.h>
#include <tandem/optim/internal/clipping.h>
#include <tandem/optim/internal/optimizer_state.h>

namespace tandem::detail {
namespace {

/// For the parameter's other holders to compare. A replay follows the learning rate, and so does its note.
void note_update(const Leaf& leaf, const std::shared_ptr<ParameterGroup>& group) {
  static const auto lazy = std::make_shared<const Action>("only the rows that have a gradient (lazy)");

  const Placement& placement = leaf.placement();
  if (!placement.treatment) return;

  in_every_run([treatment = placement.treatment, group] { treatment->note(group->action(), group->lr()); });
  if (leaf.has_rows() && group->declared().skips_absent_rows) placement.note(lazy);

  std::optional<TensorCopy>& copy = placement.treatment->wanted_copy;
  if (copy && !backend(copy->in).runtime.is_capturing()) {
    copy->out.copy_(copy->in);
    copy.reset();
  }

  // A user's rule may depend on more than it declares.
  if (!group->is_fused()) placement.doubt();
}

/// It may not be that of the parameter's other holders. Only the values can show that of a loaded one.
void note_new_state(const Placement& placement, bool was_loaded, bool has_state) {
  static const auto fresh = std::make_shared<const Action>("a new optimizer's first step");
  if (!placement.treatment) return;

  using enum Treatment::Doubt;
  const bool is_late = placement.treatment->step > 1;

  if (was_loaded) placement.doubt(is_late ? all_windows : one_window);
  if (!was_loaded && has_state && is_late) placement.note(fresh);
}

}  // namespace

void OptimizerState::add_group(const NamedTensors& parameters, const std::shared_ptr<ParameterGroup>& group) {
  const char* op = group->name();
  group->read_declaration();

  std::vector<Slot> slots;
  Names added;

  for (const auto& [name, tensor] : parameters) {
    if (tensor.dtype() != DType::float32 || !tensor.is_contiguous() ||
        (tensor.requires_grad() && !leaf_of(tensor))) {
      fail(op, ": '", name, "' (", tensor.dtype(), " ", tensor.shape(), ") is not a contiguous float32 leaf");
    }

    if (owned_rows(tensor) && group->declared().granularity == optim::Granularity::parameter) {
      fail(op, ": the rule needs all of '", name, "', but a rank has only some rows of a sharded table; ",
           "replicate the table, or give it a rule that works on elements or rows");
    }

    for (const Names* names : {&names_, &added}) {
      if (const auto first = names->of_tensor.find(&tensor.impl()); first != names->of_tensor.end())
        fail(op, ": '", name, "' is the same tensor as '", first->second, "', and would be updated twice");
      if (names->all.contains(name))
        fail(op, ": two parameters are named '", name,
             "'; give each model a prefix with parameters(\"name\")");
    }

    added.of_tensor[&tensor.impl()] = *added.all.insert(name).first;
    slots.push_back({name, num_groups(), tensor, std::vector<Tensor>(group->declared().state.size())});
  }

  // As frozen leaves, so that a captured step notices when they begin to train.
  for (const Slot& slot : slots) {
    if (!leaf_of(slot.parameter)) slot.parameter.requires_grad_().requires_grad_(false);
  }

  slots_.insert(slots_.end(), slots.begin(), slots.end());
  names_.of_tensor.merge(added.of_tensor);
  names_.all.merge(added.all);
  groups_.push_back(group);
}

ParameterGroup& OptimizerState::group(int index) const {
  if (index < 0 || index >= num_groups())
    fail(name(), ": there is no group ", index, " among ", num_groups());
  return *groups_[index];
}

void OptimizerState::step() {
  updates_.clear();
  planned_.clear();
  due_.clear();

  for (Slot& slot : slots_) {
    if (Leaf* leaf = leaf_with_gradient(name(), slot.name, slot.parameter)) due_.push_back({&slot, leaf});
  }

  prepare_rows();
  for (const auto& [slot, leaf] : due_) {
    plan_update(*slot, *leaf);
  }

  run_updates();
  updates_.clear();

  for (const Planned& planned : planned_) {
    planned.placement->after_update();
  }
}

/// A fused rule that skips absent rows may sum a table's terms as it updates. Any other needs the sum.
void OptimizerState::prepare_rows() const {
  PooledVector<Leaf*> tables;
  PooledVector<Leaf*> to_sum;

  for (const auto& [slot, leaf] : due_) {
    if (!leaf->has_rows()) continue;

    const ParameterGroup& group = *groups_[slot->group];
    tables.push_back(leaf);
    if (!group.sums_terms_on(leaf->options().device) || !group.declared().skips_absent_rows)
      to_sum.push_back(leaf);
  }

  sort_rows(tables);
  sum_rows(to_sum);
}

void OptimizerState::plan_update(Slot& slot, Leaf& leaf) {
  const ParameterGroup& group = *groups_[slot.group];
  const Declared& rule = group.declared();

  if (leaf.is_local() && sharded_storage(slot.parameter)) {
    fail(name(), ": '", slot.name, "' is sharded, but its gradient is this rank's alone; train it through a ",
         "GradientSync with shard_parameters");
  }

  note_update(leaf, groups_[slot.group]);
  if (!rule.skips_absent_rows) leaf.make_dense();

  Part part = leaf.placement().part_to_update(leaf, rule.granularity == optim::Granularity::element);

  const bool is_prepared = slot.options.defined() && slot.options.device() == leaf.options().device;
  if (!is_prepared || slot.slice != part.slice) prepare(slot, part.slice);

  updates_.emplace_back(slot.parameter, std::move(part.gradient), slot.state, slot.step, std::move(part.used),
                        slot.options);
  if (part.slice) {
    const std::optional<OwnRun> run = own_run(slot.parameter);
    updates_.back().parameter = run ? run->values : part.slice->of(slot.parameter);
    updates_.back().whole_dim = slot.parameter.dim();
  }

  planned_.push_back({&group, &leaf.placement()});
}

/// In as few calls as can be: a fused rule takes all neighbours that are on one device.
void OptimizerState::run_updates() {
  for (size_t first = 0; first < updates_.size();) {
    const ParameterGroup& group = *planned_[first].group;
    const Device device = updates_[first].parameter.device();
    const bool is_fused = group.is_fused();

    size_t end = first + 1;
    while (is_fused && end < updates_.size() && updates_[end].parameter.device() == device) {
      ++end;
    }

    Runtime& runtime = backend(device).runtime;
    runtime.throw_if_failed();
    if (!is_fused && runtime.is_capturing()) has_options_in_graph_ = true;

    group.update(std::span(updates_).subspan(first, end - first));
    for (; first < end; ++first) {
      updates_[first].parameter.impl().storage->mark_updated();
    }
  }
}

void OptimizerState::zero_grad() {
  for (const Slot& slot : slots_)
    slot.parameter.zero_grad();
}

void OptimizerState::prepare(Slot& slot, const std::optional<Slice>& slice) {
  const Device device = slot.parameter.device();
  const ExactSizes exact(slice.has_value());

  if (backend(device).runtime.is_capturing()) {
    fail(name(), ": '", slot.name,
         "' has its first gradient during a capture, so each replay would reset its state");
  }

  if (const Leaf* leaf = leaf_of(slot.parameter))
    note_new_state(leaf->placement(), slot.step.defined(), !slot.state.empty());

  for (Tensor& state : slot.state) {
    if (is_stand_in(state)) {
      const Tensor values =
          empty(slice ? Shape{slice->end - slice->begin} : state.shape(), {.device = device});
      load_run(values, state, slice ? slice->begin : 0);
      state = values;
      continue;
    }
    if (!state.defined() || slot.slice == slice) continue;

    if (slot.slice || !slice) {
      fail(name(), ": the state of '", slot.name, "' was sharded by an earlier GradientSync; ",
           "make a new optimizer, and carry the state over in a checkpoint");
    }
    state = slice->of(state).clone();
  }
  slot.slice = slice;

  ParameterGroup& group = *groups_[slot.group];
  const Shape shape = slice ? Shape{slice->end - slice->begin} : slot.parameter.shape();

  for (size_t k = 0; k < slot.state.size(); ++k) {
    const DeclaredState& declared = group.declared().state[k];
    Tensor& state = slot.state[k];
    state = state.defined() ? state.to(device)
                            : full(declared.shape_for(shape), declared.initial, {.device = device});
  }

  slot.step =
      slot.step.defined() ? slot.step.to(device) : zeros({}, {.dtype = DType::int64, .device = device});
  slot.options = group.options_on(device);
}

}  // namespace tandem::detail
