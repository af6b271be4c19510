#include <algorithm>
#include <cmath>

#include <tandem/autograd/internal/multiply.h>
#include <tandem/autograd/math_ops.h>
#include <tandem/core/factories.h>
#include <tandem/core/internal/fail.h>
#include <tandem/optim/custom.h>
#include <tandem/optim/muon.h>

namespace tandem::optim {
namespace {

/// Of bfloat16 matrices, in float32, so that a sum with it is rounded once.
Tensor wide_product(const Tensor& a, const Tensor& b) {
  Tensor product = empty({a.size(0), b.size(1)}, {.device = a.device()});
  detail::multiply({.out = product, .a = a, .b = b});
  return product;
}

/// Brings the singular values near 1, by the quintic of Jordan and others (2024).
Tensor orthogonalized(const Tensor& matrix, const MuonOptions& options) {
  constexpr double a = 3.4445, b = -4.775, c = 2.0315;
  const auto wide = [](const Tensor& x) { return x.to(DType::float32); };
  const auto narrow = [](const Tensor& x) { return x.to(DType::bfloat16); };

  // The Gram matrix of the rows is then the smaller one.
  if (matrix.size(0) > matrix.size(1)) return orthogonalized(matrix.transpose(), options).transpose();

  Tensor x = narrow(matrix);
  x = x / clamp(narrow(sqrt(sum(pow(wide(x), 2)))), options.eps);

  for (int step = 0; step < options.ns_steps; ++step) {
    const Tensor gram = matmul(x, x.transpose());
    const Tensor factor = narrow(b * wide(gram) + c * wide_product(gram, gram));
    x = narrow(a * wide(x) + wide_product(factor, x));
  }
  return wide(x);
}

struct MuonRule {
  static constexpr const char* name = "Muon";
  static constexpr auto granularity = Granularity::parameter;

  LearningRate lr;
  MuonOptions options;

  void declare(Declaration& rule) {
    rule.option("weight_decay", options.weight_decay);
    rule.option("momentum", options.momentum, {.below = 1});
    rule.option("nesterov", options.nesterov);
    rule.option("eps", options.eps);
    rule.option("ns_steps", options.ns_steps, {.below = 100});
    rule.option("match_rms_adamw", options.match_rms_adamw);
    rule.state("momentum_buffer");
  }

  void update(Update& update) const {
    Tensor& buffer = update.state("momentum_buffer");
    buffer += (1 - options.momentum) * (update.grad - buffer);
    const Tensor direction =
        options.nesterov ? buffer + (1 - options.momentum) * (update.grad - buffer) : buffer;

    const double rows = direction.size(0), columns = direction.size(1);
    const double scale = options.match_rms_adamw ? 0.2 * std::sqrt(std::max(rows, columns))
                                                 : std::sqrt(std::max(1.0, rows / columns));

    update.parameter *= 1 - lr * options.weight_decay;
    update.parameter -= lr * scale * orthogonalized(direction, options);
  }
};

}  // namespace

void Muon::add_group(const NamedTensors& parameters, const MuonOptions& options) {
  for (const auto& [name, tensor] : parameters) {
    if (tensor.dim() != 2)
      detail::fail("Muon: '", name, "' is ", tensor.shape(),
                   ", not a matrix; give it to another optimizer, such as AdamW");
  }
  add(parameters, detail::group_of(MuonRule{options.lr, options}));
}

}  // namespace tandem::optim
