#include <algorithm>
#include <set>

#include <tandem/autograd/internal/leaf.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/parts.h>
#include <tandem/core/internal/running_module.h>
#include <tandem/core/internal/sharded_storage.h>
#include <tandem/core/internal/state_check.h>
#include <tandem/core/internal/table_tag.h>
#include <tandem/core/internal/tensor_impl.h>
#include <tandem/nn/module.h>

namespace tandem::nn {

using namespace detail;

namespace {

/// One name of a tied parameter is enough to load it, and several must agree.
void resolve_ties(const NamedTensors& members, StateDict& state, std::vector<std::string>& mismatches) {
  std::map<const TensorImpl*, std::string> source_of;

  for (const auto& [name, tensor] : members) {
    if (!state.tensors.contains(name)) continue;

    const std::string& source = source_of.try_emplace(&tensor.impl(), name).first->second;
    if (!have_equal_bits(state.at(source), state.at(name))) {
      mismatches.push_back(text("'", source, "' and '", name, "' differ, but are tied in the module"));
    }
  }

  for (const auto& [name, tensor] : members) {
    if (!source_of.contains(&tensor.impl()) || state.tensors.contains(name)) continue;

    const std::string& source = source_of[&tensor.impl()];
    state.tensors[name] = state.at(source);
    if (state.rows.contains(source)) state.rows[name] = state.rows.at(source);
  }
}

/// `state` with all names of tied parameters. Throws unless it fits.
StateDict checked_state(const NamedTensors& members, const StateDict& expected, StateDict state) {
  std::vector<std::string> mismatches;
  resolve_ties(members, state, mismatches);

  for (std::string& mismatch : tensor_mismatches(expected, state))
    mismatches.push_back(std::move(mismatch));
  throw_mismatches("the module", mismatches);
  return state;
}

}  // namespace

Module::Module() : place_(std::make_shared<ModulePlace>()) {}

NamedTensors Module::parameters(const std::string& prefix) const {
  NamedTensors found;
  collect(prefix, Kind::parameters, found);

  NamedTensors distinct;
  std::set<const TensorImpl*> seen;

  for (NamedTensor& parameter : found) {
    if (seen.insert(&parameter.tensor.impl()).second) distinct.push_back(std::move(parameter));
  }
  return distinct;
}

NamedTensors Module::buffers(const std::string& prefix) const {
  NamedTensors found;
  collect(prefix, Kind::buffers, found);
  return found;
}

void Module::train(bool training) {
  is_evaluating_.set(!training);

  for (const Member& member : *members_) {
    if (member.child) member.child->train(training);
  }
}

void Module::to(Device device) {
  NamedTensors members;
  collect("", Kind::both, members);
  std::erase_if(members, [&](const NamedTensor& member) { return member.tensor.device() == device; });

  for (const auto& [name, tensor] : members) {
    const Leaf* leaf = leaf_of(tensor);
    if (leaf && !leaf->is_local())
      fail("to: '", name, "' belongs to a GradientSync; move the module before making that");
  }

  for (const auto& [name, tensor] : members) {
    replace_data(tensor, tensor.detach().to(device));
    if (Leaf* leaf = leaf_of(tensor)) leaf->move_to(device);
  }
}

void Module::zero_grad() {
  for (const Member& member : *members_) {
    if (member.child) member.child->zero_grad();
    if (member.is_parameter && member.tensor->defined()) member.tensor->zero_grad();
  }
}

StateDict Module::state_dict() const {
  NamedTensors members;
  collect("", Kind::both, members);

  StateDict state;
  for (const auto& [name, tensor] : members) {
    state.tensors[name] = tensor.detach();
    if (const std::optional<StateDict::Rows> rows = owned_rows(tensor)) state.rows[name] = *rows;
  }
  for (const NamedTensor& buffer : buffers())
    state.per_rank.push_back(buffer.name);
  return state;
}

void Module::load_state_dict(const StateDict& state) {
  NamedTensors members;
  collect("", Kind::both, members);

  const auto checked = [this, members](const StateDict& given) {
    return checked_state(members, state_dict(), given);
  };
  if (answers_probe(state, checked)) return;

  const StateDict complete = checked(state);
  for (const auto& [name, tensor] : members)
    load_rows(tensor, complete.at(name), owned_rows(tensor));
}

Tensor& Module::add_parameter(const std::string& name, const Tensor& initial) {
  Tensor parameter = initial;
  if (initial.defined() && !(initial.requires_grad() && leaf_of(initial)))
    parameter = initial.detach().contiguous().requires_grad_();
  if (parameter.defined() && place_new_parameter) place_new_parameter(parameter);

  return *add_member({.name = name, .tensor = std::make_unique<Tensor>(parameter), .is_parameter = true})
              .tensor;
}

Tensor& Module::add_buffer(const std::string& name, const Tensor& initial) {
  return *add_member({.name = name, .tensor = std::make_unique<Tensor>(initial.detach())}).tensor;
}

Module& Module::add_child(const std::string& name, std::unique_ptr<Module> child) {
  if (is_evaluating_) child->eval();
  *child->place_ = {name, place_};
  return *add_member({.name = name, .child = std::move(child)}).child;
}

Module::Member& Module::add_member(Member member) {
  if (member.name.empty() || member.name.find('.') != std::string::npos) {
    fail("Module: the name '", member.name, "' is empty or has a dot");
  }
  if (!member_names_.insert(member.name).second) fail("Module: two members are named '", member.name, "'");

  return members_->emplace_back(std::move(member));
}

void Module::collect(const std::string& prefix, Kind kind, NamedTensors& found) const {
  for (const Member& member : *members_) {
    const std::string name = prefix.empty() ? member.name : text(prefix, ".", member.name);

    if (member.child) {
      member.child->collect(name, kind, found);
    } else if (member.tensor->defined() && kind != (member.is_parameter ? Kind::buffers : Kind::parameters)) {
      found.push_back({name, *member.tensor});
    }
  }
}

void tie(Tensor& parameter, const Tensor& source) {
  if (parameter.shape() != source.shape())
    fail("tie: parameters ", parameter.shape(), " and ", source.shape(), " differ in shape");
  if (source.requires_grad() && !leaf_of(source))
    fail("tie: source ", source.shape(), " is the result of an op, not a parameter");

  parameter = source;
}

}  // namespace tandem::nn
