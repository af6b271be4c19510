#pragma once

#include <memory>

#include <tandem/core/state.h>

namespace tandem::detail {
class OptimizerState;
class ParameterGroup;
}  // namespace tandem::detail

namespace tandem::optim {

/// What all optimizers share, built-in or Custom. One holds groups of parameters, each with its own options,
/// and takes dense and row-sparse gradients alike. Its state, options included, is saved by parameter name.
class Optimizer : public Stateful {
 public:
  Optimizer(Optimizer&&) noexcept;
  Optimizer& operator=(Optimizer&&) noexcept;
  ~Optimizer() override;

  /// Updates every parameter that has a gradient. Collective if a GradientSync shards the optimizer.
  void step();
  void zero_grad();

  int num_groups() const;
  double lr(int group = 0) const;

  /// For all groups, or for one. The rate lives on the device, so a captured step follows it; call this
  /// between steps.
  void set_lr(double lr);
  void set_lr(double lr, int group);

  StateDict state_dict() const override;
  void load_state_dict(const StateDict& state) override;

 protected:
  Optimizer();
  void add(const NamedTensors& parameters, const std::shared_ptr<detail::ParameterGroup>& group);

 private:
  friend class Schedule;

  detail::UniqueState<detail::OptimizerState> state_;
};

}  // namespace tandem::optim
