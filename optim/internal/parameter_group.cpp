#include <tandem/core/internal/backend.h>
#include <tandem/core/internal/fail.h>
#include <tandem/optim/internal/parameter_group.h>

namespace tandem::detail {
namespace {

/// "SGD (weight_decay 0, momentum 0.9)"
std::string rule_text(const Declared& rule) {
  std::string options;
  for (const DeclaredOption& option : std::span(rule.options).subspan(1)) {
    if (option.name != "lazy") options += text(options.empty() ? "" : ", ", option.name, " ", option.value());
  }
  return options.empty() ? rule.name : text(rule.name, " (", options, ")");
}

}  // namespace

void ParameterGroup::set_lr(double lr) {
  const DeclaredOption& option = declared_.options.front();
  option.check(name(), lr);
  check_not_capturing();

  option.set(lr);
  upload();
}

std::vector<double> ParameterGroup::values() const {
  std::vector<double> values;
  values.reserve(declared_.options.size());

  for (const DeclaredOption& option : declared_.options) {
    values.push_back(option.value());
  }
  return values;
}

void ParameterGroup::set_values(const std::vector<double>& values) {
  check_not_capturing();
  Declared declared = declared_with(values);

  assign(values);
  declared_ = std::move(declared);
  action_ = std::make_shared<Action>(rule_text(declared_), "lr");
  upload();
}

Declared ParameterGroup::declared_with(const std::vector<double>& values) {
  Declared declared = {name(), declared_.granularity, {declared_.options.front()}};
  declared.options.front().check(name(), values.front());

  const std::vector<double> present = this->values();
  assign(values);
  try {
    optim::Declaration declaration(declared);
    declare(declaration);
  } catch (...) {
    assign(present);
    throw;
  }
  assign(present);
  return declared;
}

Tensor ParameterGroup::options_on(Device device) {
  for (const Tensor& options : on_devices_) {
    if (options.device() == device) return options;
  }
  return on_devices_.emplace_back(options_for_device().to(device));
}

void ParameterGroup::assign(const std::vector<double>& values) {
  for (size_t index = 0; index < values.size(); ++index) {
    declared_.options[index].set(values[index]);
  }
}

void ParameterGroup::check_not_capturing() const {
  for (const Tensor& options : on_devices_) {
    if (!backend(options).runtime.is_capturing()) continue;
    fail(name(), ": a captured step would replay this one learning rate for good; set it between steps");
  }
}

void ParameterGroup::upload() {
  for (const Tensor& options : on_devices_) {
    options.copy_(options_for_device());
  }
}

}  // namespace tandem::detail
