#include <tandem/optim/internal/fused.h>

namespace tandem::detail {

template <>
struct UpdateRule<optim::AdagradOptions> {
  static constexpr const char* name = "Adagrad";

  static void declare(optim::Declaration& rule, optim::AdagradOptions& options) {
    rule.option("lr_decay", options.lr_decay);
    rule.option("weight_decay", options.weight_decay);
    rule.option("initial_accumulator_value", options.initial_accumulator_value);
    rule.option("eps", options.eps);

    rule.state("sum", {.initial = options.initial_accumulator_value});
    if (options.weight_decay == 0) rule.ignores_zero_gradients();
  }

  float lr, weight_decay, eps;

  UpdateRule() = default;

  TANDEM_HOST_DEVICE UpdateRule(const optim::AdagradOptions& options, Step step)
      : lr(options.lr / (1 + (step.number - 1) * options.lr_decay)),
        weight_decay(options.weight_decay),
        eps(options.eps) {}

  TANDEM_HOST_DEVICE void operator()(float& parameter, float grad, float& sum) const {
    grad += weight_decay * parameter;
    sum += grad * grad;
    parameter -= lr * grad / (sqrtf(sum) + eps);
  }
};

template class BuiltinOptimizer<optim::AdagradOptions>;

}  // namespace tandem::detail
