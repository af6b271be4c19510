#include <tandem/optim/internal/fused.h>

namespace tandem::detail {

template <>
struct UpdateRule<optim::RMSpropOptions> {
  static constexpr const char* name = "RMSprop";

  static void declare(optim::Declaration& rule, optim::RMSpropOptions& options) {
    rule.option("alpha", options.alpha, {.below = 1});
    rule.option("eps", options.eps);
    rule.option("weight_decay", options.weight_decay);
    rule.option("momentum", options.momentum);
    rule.option("centered", options.centered);

    rule.state("square_avg");
    if (options.momentum != 0 || options.centered) {
      rule.state("momentum_buffer");
      rule.state("grad_avg");
    }
  }

  float lr, share, eps, weight_decay, momentum;
  bool centered;

  UpdateRule() = default;

  TANDEM_HOST_DEVICE UpdateRule(const optim::RMSpropOptions& options, Step)
      : lr(options.lr),
        share(1 - options.alpha),
        eps(options.eps),
        weight_decay(options.weight_decay),
        momentum(options.momentum),
        centered(options.centered) {}

  TANDEM_HOST_DEVICE void operator()(float& parameter, float grad, float& square) const {
    float buffer = 0, mean = 0;
    (*this)(parameter, grad, square, buffer, mean);
  }

  TANDEM_HOST_DEVICE void operator()(float& parameter, float grad, float& square, float& buffer,
                                     float& mean) const {
    grad += weight_decay * parameter;
    square += share * (grad * grad - square);
    mean += centered ? share * (grad - mean) : 0;

    // Rounding can take the variance of a constant gradient below 0.
    buffer = momentum * buffer + grad / (sqrtf(functors::Relu{}(square - mean * mean)) + eps);
    parameter -= lr * buffer;
  }
};

template class BuiltinOptimizer<optim::RMSpropOptions>;

}  // namespace tandem::detail
