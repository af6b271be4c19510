#include <tandem/optim/internal/fused.h>

namespace tandem::detail {

template <class Options>
requires std::is_same_v<Options, optim::AdamOptions> || std::is_same_v<Options, optim::AdamWOptions>
struct UpdateRule<Options> {
  static constexpr bool is_decoupled = std::is_same_v<Options, optim::AdamWOptions>;
  static constexpr const char* name = is_decoupled ? "AdamW" : "Adam";

  static void declare(optim::Declaration& rule, Options& options) {
    rule.option("weight_decay", options.weight_decay);
    rule.option("beta1", options.beta1, {.below = 1});
    rule.option("beta2", options.beta2, {.below = 1});
    rule.option("eps", options.eps);

    rule.state("exp_avg");
    rule.state("exp_avg_sq");
  }

  float shrink, weight_decay, first_share, beta2, second_share, step_size, eps;

  UpdateRule() = default;

  TANDEM_HOST_DEVICE UpdateRule(const Options& options, Step step)
      : shrink(is_decoupled ? 1 - options.lr * options.weight_decay : 1),
        weight_decay(is_decoupled ? 0 : options.weight_decay),
        first_share(1 - options.beta1),
        beta2(options.beta2),
        second_share(1 - options.beta2) {
    const double first_correction = 1 - power(options.beta1, step.number);
    const double second_correction = ::sqrt(1 - power(options.beta2, step.number));
    step_size = options.lr * second_correction / first_correction;

    // PyTorch's SparseAdam adds eps before the bias correction.
    eps = step.is_row_sparse ? options.eps : options.eps * second_correction;
  }

  TANDEM_HOST_DEVICE void operator()(float& parameter, float grad, float& first, float& second) const {
    grad += weight_decay * parameter;
    first += first_share * (grad - first);
    second = beta2 * second + second_share * grad * grad;
    parameter = shrink * parameter - step_size * first / (sqrtf(second) + eps);
  }

  /// By squaring: far shorter than pow() on a GPU, and the same bits on both back ends.
  TANDEM_HOST_DEVICE static double power(double base, int64_t exponent) {
    double result = 1;
    for (; exponent > 0; exponent >>= 1, base *= base) {
      if (exponent & 1) result *= base;
    }
    return result;
  }
};

template class BuiltinOptimizer<optim::AdamOptions>;
template class BuiltinOptimizer<optim::AdamWOptions>;

}  // namespace tandem::detail
