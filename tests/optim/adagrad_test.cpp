#include <cmath>

#include "support/testing.h"

namespace tandem::test {
namespace {

/// PyTorch's formula for one element, in double.
struct Reference {
  double value;
  double sum;

  void step(const optim::AdagradOptions& options, int number, double grad) {
    grad += options.weight_decay * value;
    sum += grad * grad;
    value -= options.lr / (1 + (number - 1) * options.lr_decay) * grad / (std::sqrt(sum) + options.eps);
  }
};

/// Each step uses one row of three, with the gradient `slope`.
void check_formula(const optim::AdagradOptions& options, bool sparse) {
  const Tensor table = ones({3, 5}, here()).requires_grad_();
  optim::Adagrad adagrad({{"table", table}}, options);
  std::vector<Reference> rows(3, {1, options.initial_accumulator_value});

  for (int number = 1; number <= 5; ++number) {
    const int64_t id = number % 2;
    const double slope = number - 2.5;

    adagrad.zero_grad();
    sum(slope * embedding(tensor<int64_t>({id}, device()), table, {.sparse = sparse})).backward();
    adagrad.step();

    for (int64_t row = 0; row < 3; ++row) {
      if (row == id || !(sparse && options.lazy)) rows[row].step(options, number, row == id ? slope : 0);
    }
  }

  for (int64_t row = 0; row < 3; ++row) {
    CHECK_CLOSE(table[row], full({5}, rows[row].value), 1e-6);
    CHECK_CLOSE(adagrad.state_dict().at("table.sum")[row], full({5}, rows[row].sum), 1e-6);
  }
}

TEST_CASE("Adagrad follows PyTorch's formula, with dense and with row-sparse gradients") {
  for (const bool sparse : {false, true}) {
    check_formula({}, sparse);
    check_formula({.lr = 0.3, .lr_decay = 0.5, .initial_accumulator_value = 2, .eps = 0.1}, sparse);
    check_formula({.lr = 0.3, .weight_decay = 0.2}, sparse);
    check_formula({.lr = 0.3, .weight_decay = 0.2, .lazy = true}, sparse);
  }
}

TEST_CASE("Adagrad has PyTorch's names and defaults, and resumes with its options") {
  NamedTensors parameters;
  for (int index = 0; index < 20; ++index) {
    parameters.push_back({std::to_string(index), zeros({1}, here()).requires_grad_()});
    (3 * parameters.back().tensor).backward();
  }

  const std::map<std::string, std::string> defaults = {{"algorithm", "Adagrad"},
                                                       {"0.lr", "0.01"},
                                                       {"0.lr_decay", "0"},
                                                       {"0.weight_decay", "0"},
                                                       {"0.eps", "1e-10"},
                                                       {"0.lazy", "0"},
                                                       {"0.initial_accumulator_value", "0"}};
  CHECK(optim::Adagrad({parameters[0]}).state_dict().metadata == defaults);

  optim::Adagrad first(parameters, {.lr = 1, .lr_decay = 1, .initial_accumulator_value = 7});
  first.step();

  optim::Adagrad second(parameters);
  second.load_state_dict(first.state_dict());
  second.step();

  for (const auto& [name, parameter] : parameters) {
    CHECK_CLOSE(parameter, tensor({-3 / 4.0 - 0.5 * 3 / 5}), 1e-6);
  }
}

}  // namespace
}  // namespace tandem::test
