#pragma once

#include <span>

#include <tandem/autograd/internal/treatment.h>
#include <tandem/core/internal/kernels/optimizer.h>
#include <tandem/optim/internal/declared.h>

namespace tandem::detail {

/// A rule with the options of one group of parameters. See fused.h for the built-in kind, and custom.cpp for
/// a user's.
class ParameterGroup {
 public:
  ParameterGroup(const char* name, optim::Granularity granularity, double& lr)
      : declared_{name, granularity, {{"lr", &lr, {}}}} {}
  ParameterGroup(const ParameterGroup&) = delete;
  ParameterGroup& operator=(const ParameterGroup&) = delete;
  virtual ~ParameterGroup() = default;

  /// Before any other call. Throws for options that make no sense.
  void read_declaration() { set_values({lr()}); }

  const char* name() const { return declared_.name; }
  const Declared& declared() const { return declared_; }

  /// An update with the present options, other than the learning rate and `lazy`.
  const std::shared_ptr<const Action>& action() const { return action_; }

  double lr() const { return declared_.options.front().value(); }
  void set_lr(double lr);

  /// The options, in the order of their declaration.
  std::vector<double> values() const;
  void set_values(const std::vector<double>& values);

  /// What the rule would declare with other options. Throws for those that make no sense.
  Declared declared_with(const std::vector<double>& values);

  /// What `update` reads of the options. It follows their changes in place, so that a graph does.
  Tensor options_on(Device device);

  /// Whether `update` is one kernel that reads all options on the device. It then takes the parameters of the
  /// optimizer's other groups too.
  virtual bool is_fused() const = 0;

  /// Whether `update` takes a row-sparse gradient as its terms.
  virtual bool sums_terms_on(Device) const { return false; }

  /// For parameters on one device.
  virtual void update(std::span<const ParameterUpdate> updates) const = 0;

  uint64_t last_schedule = 0;  ///< The number of the one that stepped it last.

 private:
  virtual void declare(optim::Declaration& declaration) = 0;
  virtual Tensor options_for_device() const = 0;

  void assign(const std::vector<double>& values);
  void check_not_capturing() const;
  void upload();

  Declared declared_;
  std::shared_ptr<const Action> action_;
  std::vector<Tensor> on_devices_;
};

}  // namespace tandem::detail
