#include <tandem/core/profiler.h>
#include <tandem/optim/internal/optimizer_state.h>
#include <tandem/optim/optimizer.h>

namespace tandem::optim {

Optimizer::Optimizer() : state_(std::make_unique<detail::OptimizerState>()) {}
Optimizer::Optimizer(Optimizer&&) noexcept = default;
Optimizer& Optimizer::operator=(Optimizer&&) noexcept = default;
Optimizer::~Optimizer() = default;

void Optimizer::add(const NamedTensors& parameters, const std::shared_ptr<detail::ParameterGroup>& group) {
  state_->add_group(parameters, group);
}

void Optimizer::step() {
  const ProfilerRange range("optimizer step");
  state_->step();
}

void Optimizer::zero_grad() {
  state_->zero_grad();
}

int Optimizer::num_groups() const {
  return state_->num_groups();
}

double Optimizer::lr(int group) const {
  return state_->group(group).lr();
}

void Optimizer::set_lr(double lr) {
  for (int group = 0; group < num_groups(); ++group)
    set_lr(lr, group);
}

void Optimizer::set_lr(double lr, int group) {
  state_->group(group).set_lr(lr);
}

StateDict Optimizer::state_dict() const {
  return state_->state_dict();
}

void Optimizer::load_state_dict(const StateDict& state) {
  state_->load_state_dict(state);
}

}  // namespace tandem::optim
