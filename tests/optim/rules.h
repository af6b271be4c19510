#pragma once

#include "support/testing.h"

// Optimizers as a user would write them, one for each granularity.
namespace tandem::test {

/// The built-in Adam's twin.
struct MyAdam {
  static constexpr const char* name = "MyAdam";
  static constexpr auto granularity = optim::Granularity::element;

  optim::LearningRate lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 0;
  bool lazy = false;

  void declare(optim::Declaration& rule) {
    rule.option("beta1", beta1, {.below = 1});
    rule.option("beta2", beta2, {.below = 1});
    rule.option("eps", eps);
    rule.option("weight_decay", weight_decay);
    rule.state("exp_avg");
    rule.state("exp_avg_sq");
  }

  void update(optim::Update& update) const {
    Tensor& first = update.state("exp_avg");
    Tensor& second = update.state("exp_avg_sq");

    update.grad += weight_decay * update.parameter;
    first += (1 - beta1) * (update.grad - first);
    second = beta2 * second + (1 - beta2) * update.grad * update.grad;

    Tensor step_size = lr;
    step_size /= 1 - pow(beta1, update.step());
    update.parameter -= step_size * first / (sqrt(second / (1 - pow(beta2, update.step()))) + eps);
  }
};

/// Divides each row of a matrix's gradient by the root of its sum of squares so far.
struct RowScaled {
  static constexpr const char* name = "RowScaled";
  static constexpr auto granularity = optim::Granularity::row;

  optim::LearningRate lr = 1;

  void declare(optim::Declaration& rule) const {
    rule.state("sum", {.initial = 11, .per = optim::Granularity::row});
    rule.ignores_zero_gradients();
  }

  void update(optim::Update& update) const {
    update.state("sum") += sum(update.grad * update.grad, {1}, true);
    update.parameter -= lr * update.grad / sqrt(update.state("sum"));
  }
};

/// Divides a parameter's gradient by its norm, and adds up those norms.
struct Normalized {
  static constexpr const char* name = "Normalized";
  static constexpr auto granularity = optim::Granularity::parameter;

  optim::LearningRate lr = 1;
  int repeats = 1;
  bool lazy = false;

  void declare(optim::Declaration& rule) {
    rule.option("repeats", repeats, {.from = 1});
    rule.state("norms", {.per = optim::Granularity::parameter});
  }

  void update(optim::Update& update) const {
    const Tensor norm = sqrt(sum(update.grad * update.grad));
    update.state("norms") += norm;
    update.parameter -= repeats * lr * update.grad / norm;
  }
};

}  // namespace tandem::test
