#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include <tandem/autograd/internal/leaf.h>
#include <tandem/core/state.h>
#include <tandem/optim/internal/parameter_group.h>

namespace tandem::detail {

/// An optimizer's groups, and what it remembers of each parameter.
class OptimizerState {
 public:
  void add_group(const NamedTensors& parameters, const std::shared_ptr<ParameterGroup>& group);
  int num_groups() const { return static_cast<int>(groups_.size()); }
  ParameterGroup& group(int index) const;

  void step();
  void zero_grad();

  // In saving.cpp.
  StateDict state_dict();
  void load_state_dict(const StateDict& state);

 private:
  struct Slot {
    std::string name;
    int group;
    Tensor parameter;

    // From the first step on, these are on the parameter's device.

    std::vector<Tensor> state;  ///< As the rule declares it. Loaded state may be a stand-in until then.
    Tensor step = {};
    Tensor options = {};
    std::optional<Slice> slice = {};  ///< If set, the state covers only these elements.
  };

  struct Names {
    std::map<const TensorImpl*, std::string> of_tensor;
    std::set<std::string> all;
  };

  struct Due {
    Slot* slot;
    Leaf* leaf;
  };

  struct Planned {
    const ParameterGroup* group;
    Placement* placement;
  };

  const char* name() const { return groups_.front()->name(); }

  void prepare_rows() const;
  void plan_update(Slot& slot, Leaf& leaf);
  void run_updates();

  /// Brings the slot's state to its parameter's device and cuts it to `slice`, or else makes it.
  void prepare(Slot& slot, const std::optional<Slice>& slice);

  // In saving.cpp.
  std::vector<std::vector<double>> checked_options(const StateDict& state) const;
  std::vector<double> saved_options(const StateDict& state, int group,
                                    std::vector<std::string>& mismatches) const;
  void restore(Slot& slot, const StateDict& state, const Declared& before);

  std::vector<std::shared_ptr<ParameterGroup>> groups_;
  std::vector<Slot> slots_;  ///< In the order of their groups.
  Names names_;
  bool has_options_in_graph_ = false;  ///< A captured step has them as constants, the learning rate aside.

  // A step's updates, and whose each one is. Kept only for their capacity.

  std::vector<ParameterUpdate> updates_;
  std::vector<Planned> planned_;
  std::vector<Due> due_;  ///< The slots that have a gradient.
};

}  // namespace tandem::detail
