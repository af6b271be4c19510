#pragma once

#include <tandem/tandem.h>

struct RmsProp {
  static constexpr const char* name = "RmsProp";
  static constexpr auto granularity = tandem::optim::Granularity::element;

  tandem::optim::LearningRate lr = 1e-2;
  double alpha = 0.9;

  void declare(tandem::optim::Declaration& rule) {
    rule.option("alpha", alpha, {.below = 1});
    rule.state("square_avg");
  }

  void update(tandem::optim::Update& update) const {
    tandem::Tensor& average = update.state("square_avg");
    average = alpha * average + (1 - alpha) * update.grad * update.grad;
    update.parameter -= lr * update.grad / (sqrt(average) + 1e-3);
  }
};
