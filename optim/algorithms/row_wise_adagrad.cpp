#include <tandem/optim/internal/fused.h>

namespace tandem::detail {

template <>
struct UpdateRule<optim::RowWiseAdagradOptions> {
  static constexpr const char* name = "RowWiseAdagrad";

  static void declare(optim::Declaration& rule, optim::RowWiseAdagradOptions& options) {
    rule.option("lr_decay", options.lr_decay);
    rule.option("weight_decay", options.weight_decay);
    rule.option("initial_accumulator_value", options.initial_accumulator_value);
    rule.option("eps", options.eps);

    rule.state("sum", {.initial = options.initial_accumulator_value, .per = optim::Granularity::row});
    if (options.weight_decay == 0) rule.ignores_zero_gradients();
  }

  float lr, weight_decay, eps;

  UpdateRule() = default;

  TANDEM_HOST_DEVICE UpdateRule(const optim::RowWiseAdagradOptions& options, Step step)
      : lr(options.lr / (1 + (step.number - 1) * options.lr_decay)),
        weight_decay(options.weight_decay),
        eps(options.eps) {}

  TANDEM_HOST_DEVICE float direction(float parameter, float grad) const {
    return grad + weight_decay * parameter;
  }

  TANDEM_HOST_DEVICE float rate_of_row(float mean_square, float& sum) const {
    sum += mean_square;
    return lr / (sqrtf(sum) + eps);
  }
};

template class BuiltinOptimizer<optim::RowWiseAdagradOptions>;

}  // namespace tandem::detail
