#pragma once

#include <string>
#include <vector>

#include <tandem/autograd/internal/leaf.h>
#include <tandem/core/internal/kernels/optimizer.h>
#include <tandem/core/internal/update_rules.h>
#include <tandem/core/state.h>

namespace tandem::detail {

enum class Algorithm { sgd, adam, adamw };

const char* name_of(Algorithm algorithm);

struct GroupSettings {
  UpdateOptions options;
  bool lazy = false;
};

/// Throws for options that make no sense.
void check_settings(Algorithm algorithm, const GroupSettings& settings);

/// An optimizer's groups, and what it remembers of each parameter.
class OptimizerState {
 public:
  explicit OptimizerState(Algorithm algorithm) : algorithm_(algorithm) {}

  void add_group(const NamedTensors& parameters, const GroupSettings& settings);
  int num_groups() const { return static_cast<int>(groups_.size()); }

  const GroupSettings& settings(int group) const;
  void change_settings(int group, const GroupSettings& settings);

  void step();
  void zero_grad();

  // In saving.cpp.
  StateDict state_dict() const;
  void load_state_dict(const StateDict& state);

 private:
  struct Group {
    GroupSettings settings;
    std::vector<Tensor> copies = {};  ///< Of the options, one on each device that the group has used.
  };

  struct Slot {
    std::string name;
    int group;
    ParameterUpdate update;  ///< Its state is allocated at the first step, on the parameter's device by then.
    std::optional<Slice> slice = {};  ///< If set, the moments cover only these elements.
  };

  /// 0 for plain SGD, 1 with momentum, and 2 for Adam.
  int moments_kept(const GroupSettings& settings) const;

  /// Brings the slot's state to its parameter's device and cuts it to `slice`, starting from zeros.
  void prepare(Slot& slot, const std::optional<Slice>& slice);
  Tensor options_on(Device device, Group& group);

  Algorithm algorithm_;
  std::vector<Group> groups_;
  std::vector<Slot> slots_;
  std::vector<ParameterUpdate> updates_;  ///< Kept only for its capacity.
};

}  // namespace tandem::detail
