#include "summation.h"
#include "update_loop.h"

namespace tandem::detail::cpu {
namespace {

int64_t values_in_use(const Gradient& gradient) {
  if (!gradient.ids.defined()) return gradient.values.numel();
  return rows_in_use(gradient.ids) * gradient.values.size(1);
}

class Kernels final : public OptimizerKernels {
 public:
  void assign(std::span<const ParameterUpdate> updates) override { update_all<Assign>(updates); }

  void sum_of_squares(const Tensor& total, std::span<const Gradient> gradients) override {
    double sum = 0;

    for (const Gradient& gradient : gradients) {
      const float* values = gradient.values.data<float>();
      sum += parallel_sum(values_in_use(gradient), 1, [=](int64_t i, auto count) {
        const Floats terms = load(values + i, count);
        return terms * terms;
      });
    }
    *total.data<float>() = sum;
  }

  void scale(std::span<const Gradient> gradients, const Tensor& factor) override {
    const float multiplier = *factor.data<float>();
    if (multiplier == 1) return;

    for (const Gradient& gradient : gradients) {
      auto* values = gradient.values.data<float>();

      parallel_for(values_in_use(gradient), 1, [=](int64_t begin, int64_t end) {
        for_each_vector(begin, end, [=](int64_t i, auto count) {
          store(values + i, multiplier == 0 ? Floats{} : multiplier * load(values + i, count), count);
        });
      });
    }
  }
};

}  // namespace

std::unique_ptr<OptimizerKernels> make_optimizer_kernels() {
  return std::make_unique<Kernels>();
}

}  // namespace tandem::detail::cpu
