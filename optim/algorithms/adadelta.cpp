#include <tandem/optim/internal/fused.h>

namespace tandem::detail {

template <>
struct UpdateRule<optim::AdadeltaOptions> {
  static constexpr const char* name = "Adadelta";

  static void declare(optim::Declaration& rule, optim::AdadeltaOptions& options) {
    rule.option("rho", options.rho, {.below = 1});
    rule.option("eps", options.eps);
    rule.option("weight_decay", options.weight_decay);

    rule.state("square_avg");
    rule.state("acc_delta");
  }

  float lr, share, eps, weight_decay;

  UpdateRule() = default;

  TANDEM_HOST_DEVICE UpdateRule(const optim::AdadeltaOptions& options, Step)
      : lr(options.lr), share(1 - options.rho), eps(options.eps), weight_decay(options.weight_decay) {}

  TANDEM_HOST_DEVICE void operator()(float& parameter, float grad, float& square, float& delta_square) const {
    grad += weight_decay * parameter;
    square += share * (grad * grad - square);

    const float delta = sqrtf(delta_square + eps) / sqrtf(square + eps) * grad;
    delta_square += share * (delta * delta - delta_square);
    parameter -= lr * delta;
  }
};

template class BuiltinOptimizer<optim::AdadeltaOptions>;

}  // namespace tandem::detail
