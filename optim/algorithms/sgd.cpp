#include <tandem/optim/internal/fused.h>

namespace tandem::detail {

template <>
struct UpdateRule<optim::SGDOptions> {
  static constexpr const char* name = "SGD";

  static void declare(optim::Declaration& rule, optim::SGDOptions& options) {
    rule.option("weight_decay", options.weight_decay);
    rule.option("momentum", options.momentum);
    rule.option("dampening", options.dampening);
    rule.option("nesterov", options.nesterov);

    if (options.nesterov && (options.momentum == 0 || options.dampening != 0)) {
      fail("SGD: nesterov needs momentum and no dampening, but they are ", options.momentum, " and ",
           options.dampening);
    }

    if (options.momentum != 0) rule.state("momentum_buffer");
    if (options.momentum == 0 && options.weight_decay == 0) rule.ignores_zero_gradients();
  }

  float lr, weight_decay, momentum, grad_share;
  bool nesterov;

  UpdateRule() = default;

  TANDEM_HOST_DEVICE UpdateRule(const optim::SGDOptions& options, Step step)
      : lr(options.lr),
        weight_decay(options.weight_decay),
        momentum(options.momentum),
        grad_share(step.number == 1 ? 1 : 1 - options.dampening),
        nesterov(options.nesterov) {}

  TANDEM_HOST_DEVICE void operator()(float& parameter, float grad) const {
    parameter -= lr * (grad + weight_decay * parameter);
  }

  /// `buffer` starts at zero, so the first step sets it to the undampened gradient.
  TANDEM_HOST_DEVICE void operator()(float& parameter, float grad, float& buffer) const {
    grad += weight_decay * parameter;
    buffer = momentum * buffer + grad_share * grad;
    parameter -= lr * (nesterov ? grad + momentum * buffer : buffer);
  }
};

template class BuiltinOptimizer<optim::SGDOptions>;

}  // namespace tandem::detail
