#pragma once

#include <algorithm>
#include <span>

#include "support/testing.h"

// Ops against the values and gradients that `answers` in fixtures/make_fixtures.py wrote.
namespace tandem::test {

using In = const std::vector<Tensor>&;

struct Case {
  std::string name;
  Tensor (*op)(In);
};

class Answers {
 public:
  explicit Answers(const std::string& file) : state_(load(fixture(file))) {}

  Tensor of(const Case& op, const std::string& part) const {
    return state_.at(op.name + "." + part).to(device());
  }
  bool has(const Case& op, const std::string& part) const {
    return state_.tensors.contains(op.name + "." + part);
  }

  /// The floating ones are leaves.
  std::vector<Tensor> inputs(const Case& op) const {
    std::vector<Tensor> inputs;
    while (has(op, "in" + std::to_string(inputs.size()))) {
      const Tensor input = of(op, "in" + std::to_string(inputs.size())).clone();
      inputs.push_back(is_floating(input.dtype()) ? input.requires_grad_() : input);
    }
    return inputs;
  }

  /// `output` was computed from `leaves`.
  void check(const Case& op, const Tensor& output, In leaves, double tolerance) const {
    CHECK(output.dtype() == of(op, "out").dtype());
    CHECK_CLOSE(output, of(op, "out"), tolerance);
    REQUIRE(output.requires_grad() == has(op, "seed"));
    if (!output.requires_grad()) return;

    output.backward(of(op, "seed"));
    for (size_t i = 0; i < leaves.size(); ++i) {
      INFO("the gradient of input ", i);
      if (leaves[i].requires_grad())
        CHECK_CLOSE(leaves[i].grad(), of(op, "grad" + std::to_string(i)), tolerance);
    }
  }

  void check_all_are_among(std::span<const Case> cases) const {
    for (const auto& entry : state_.tensors) {
      const std::string name = entry.first.substr(0, entry.first.find('.'));
      CHECK_MESSAGE(std::ranges::count(cases, name, &Case::name) > 0, name);
    }
  }

 private:
  StateDict state_;
};

}  // namespace tandem::test
