#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include <tandem/optim/declaration.h>
#include <tandem/optim/optimizer.h>

namespace tandem::detail {
class CustomGroup;
}

namespace tandem::optim {

/// Set as a number. In a rule's `update` it is a float32 scalar on the parameter's device, so that a captured
/// step follows `set_lr`.
class LearningRate : public Tensor {
 public:
  LearningRate(double value) : value_(value) {}

 private:
  friend class detail::CustomGroup;
  double value_;
};

/// One step of one parameter, or of as many of its rows or elements as the rule's granularity allows. The
/// tensors are copies: assign to them, or change them in place. Unless the step is skipped, the new parameter
/// and state are written back.
class Update {
 public:
  Tensor parameter;
  Tensor grad;

  Tensor& state(std::string_view name);

  /// The number of this step, from 1, as a float32 scalar on the device.
  Tensor step() const;

 private:
  friend class detail::CustomGroup;
  explicit Update(const detail::Declared& declared) : declared_(declared) {}

  const detail::Declared& declared_;
  detail::PooledVector<Tensor> state_;
  Tensor steps_so_far_;
};

}  // namespace tandem::optim

namespace tandem::detail {

/// A user's rule, without its type.
struct UserRule {
  const char* name;
  optim::Granularity granularity;
  optim::LearningRate& lr;
  std::function<void(optim::Declaration&)> declare;
  std::function<void(optim::Update&)> update;
};

std::shared_ptr<ParameterGroup> custom_group(UserRule rule);

template <class Rule>
std::shared_ptr<ParameterGroup> group_of(const Rule& options) {
  const auto rule = std::make_shared<Rule>(options);

  const auto declare = [rule](optim::Declaration& declaration) {
    if constexpr (requires(Rule any) { any.lazy; }) declaration.option("lazy", rule->lazy);
    rule->declare(declaration);
  };

  // As const, since a replay would not repeat a change to the rule itself.
  const auto update = [rule](optim::Update& part) { static_cast<const Rule&>(*rule).update(part); };

  return custom_group({Rule::name, Rule::granularity, rule->lr, declare, update});
}

}  // namespace tandem::detail

namespace tandem::optim {

/// An optimizer from a rule that is written with tensor ops. The rule's fields are one group's options:
///
///   struct Momentum {
///     static constexpr const char* name = "Momentum";
///     static constexpr auto granularity = optim::Granularity::element;
///
///     optim::LearningRate lr = 0.01;
///     double beta = 0.9;
///     bool lazy = false;  // optional, and as in the built-in optimizers
///
///     void declare(optim::Declaration& rule) {
///       rule.option("beta", beta, {.below = 1});
///       rule.state("velocity");
///     }
///
///     void update(optim::Update& update) const {
///       Tensor& velocity = update.state("velocity");
///       velocity = beta * velocity + update.grad;
///       update.parameter -= lr * velocity;
///     }
///   };
///
///   optim::Custom<Momentum> optimizer(model.parameters(), {.lr = 0.1});
///
/// `granularity` is the smallest part that the rule can update without seeing the rest. It is given any
/// number of such parts at once.
template <class Rule>
class Custom : public Optimizer {
 public:
  explicit Custom(const NamedTensors& parameters, const Rule& options = {}) {
    add_group(parameters, options);
  }

  void add_group(const NamedTensors& parameters, const Rule& options) {
    add(parameters, detail::group_of(options));
  }
};

}  // namespace tandem::optim
