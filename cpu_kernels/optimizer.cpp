#include <tandem/core/internal/normalizers.h>

#include "summation.h"
#include "update_loop.h"

namespace tandem::detail::cpu {
namespace {

int64_t values_in_use(const Gradient& gradient) {
  if (!gradient.ids.defined()) return gradient.values.numel();
  return rows_in_use(gradient.ids) * gradient.values.size(1);
}

double squares_of(std::span<const Gradient> gradients, float shrink) {
  double sum = 0;

  for (const Gradient& gradient : gradients) {
    const float* values = gradient.values.data<float>();
    sum += parallel_sum(values_in_use(gradient), 1, [=](int64_t i, auto count) {
      const Floats terms = shrink * load(values + i, count);
      return terms * terms;
    });
  }
  return sum;
}

template <class Function>
void map_in_place(std::span<const Gradient> gradients, Function function) {
  for (const Gradient& gradient : gradients) {
    auto* values = gradient.values.data<float>();

    parallel_for(values_in_use(gradient), 1, [=](int64_t begin, int64_t end) {
      for_each_vector(begin, end, [=](int64_t i, auto count) {
        store(values + i, function(load(values + i, count)), count);
      });
    });
  }
}

class Kernels final : public OptimizerKernels {
 public:
  void assign(std::span<const ParameterUpdate> updates) override { update_all<Assign>(updates); }

  void sum_of_squares(const Tensor& squares, std::span<const Gradient> gradients) override {
    constexpr float shrink = SumOfSquares::shrink;
    const double plain = squares_of(gradients, 1);
    const double shrunk = plain < INFINITY ? plain * shrink * shrink : squares_of(gradients, shrink);

    *static_cast<SumOfSquares*>(squares.raw_data()) = {static_cast<float>(plain), static_cast<float>(shrunk)};
  }

  void clip(const Tensor& norm, std::span<const Gradient> gradients, const Tensor& squares,
            float max_norm) override {
    const Clipping clipping(*static_cast<const SumOfSquares*>(squares.raw_data()), max_norm);

    *norm.data<float>() = clipping.norm();
    if (!clipping.changes_nothing()) map_in_place(gradients, clipping);
  }

  void scale(std::span<const Gradient> gradients, const Tensor& factor) override {
    const float multiplier = *factor.data<float>();
    if (multiplier == 1) return;

    map_in_place(gradients, [=](Floats values) { return multiplier == 0 ? Floats{} : multiplier * values; });
  }
};

}  // namespace

std::unique_ptr<OptimizerKernels> make_optimizer_kernels() {
  return std::make_unique<Kernels>();
}

}  // namespace tandem::detail::cpu
