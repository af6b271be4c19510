#pragma once

#include <tandem/core/random.h>

namespace tandem::detail {

/// The CPU's default generator, and that of a rank's GPU. A run may move from one kind of device to the
/// other, so either may be absent from a state.
class DefaultGeneratorStates final : public Stateful {
 public:
  explicit DefaultGeneratorStates(Device device) : devices_{{"cpu", Device::cpu()}} {
    if (device.is_cuda()) devices_["gpu"] = device;
  }

  StateDict state_dict() const override {
    StateDict state;

    for (const auto& [name, device] : devices_) {
      state.tensors[name] = default_generator(device).state_dict().at(key);
      state.per_rank.push_back(name);
    }
    return state;
  }

  void load_state_dict(const StateDict& state) override {
    for (const auto& [name, device] : devices_) {
      if (!state.tensors.contains(name)) continue;
      default_generator(device).load_state_dict({.tensors = {{key, state.at(name)}}});
    }
  }

 private:
  static constexpr const char* key = "seed_and_counter";

  std::map<std::string, Device> devices_;
};

}  // namespace tandem::detail
