#include "biased_gelu.h"

#include <tandem/core/factories.h>
#include <tandem/core/internal/data_or_null.h>

#include "../summation.h"

namespace tandem::detail::cpu {
namespace {

/// An element's work, in that of an addition.
constexpr int64_t gelu_work = 8;

template <class Count>
Floats with_bias(const BFloat16* x, const float* bias, int64_t i, Count count) {
  return bias ? load(x + i, count) + load(bias + i, count) : load(x + i, count);
}

template <class Gelu>
[[gnu::flatten]] void activate_row(BFloat16* out, const BFloat16* x, const float* bias, int64_t width) {
  for_each_vector(0, width, [=](int64_t i, auto count) {
    store(out + i, apply(Gelu{}, with_bias(x, bias, i, count)), count);
  });
}

template <class GeluBackward>
[[gnu::flatten]] void differentiate_row(BFloat16* out, float* sums, const BFloat16* grad, const BFloat16* x,
                                        const float* bias, int64_t width) {
  for_each_vector(0, width, [=](int64_t i, auto count) {
    const Floats slopes = apply(GeluBackward{}, load(grad + i, count), with_bias(x, bias, i, count));
    store(out + i, slopes, count);
    store(sums + i, load(sums + i, count) + slopes, count);
  });
}

}  // namespace

void biased_gelu(const Tensor& out, const BiasedGelu& gelu) {
  const int64_t width = out.size(1);
  const float* bias = data_or_null<float>(gelu.bias);

  gelu.with_functors([&]<class Gelu>(Gelu, auto) {
    const auto* x = gelu.input.data<BFloat16>();
    auto* results = out.data<BFloat16>();

    parallel_for(out.size(0), gelu_work * width, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        activate_row<Gelu>(results + row * width, x + row * width, bias, width);
      }
    });
  });
}

// The bias's gradient is summed in segments of a fixed length, so any number of threads gives the same bits.
void biased_gelu_backward(const Tensor& grad_input, const Tensor& grad_bias, const BiasedGelu& gelu,
                          const Tensor& grad) {
  constexpr int64_t length = terms_per_subtotal;
  const int64_t count = grad.size(0);
  const int64_t width = grad.size(1);
  const int64_t segments = divide_up(count, length);
  const float* bias = data_or_null<float>(gelu.bias);

  const Tensor subtotals = zeros({segments, width});
  auto* sums = subtotals.data<float>();

  gelu.with_functors([&]<class GeluBackward>(auto, GeluBackward) {
    const auto* x = gelu.input.data<BFloat16>();
    const auto* slopes = grad.data<BFloat16>();
    auto* results = grad_input.data<BFloat16>();

    parallel_for(segments, gelu_work * length * width, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin * length; row < std::min(count, end * length); ++row) {
        const int64_t start = row * width;
        differentiate_row<GeluBackward>(results + start, sums + row / length * width, slopes + start,
                                        x + start, bias, width);
      }
    });
  });

  if (!grad_bias.defined()) return;
  sum_rows(grad_bias.data<float>(), width, segments, 1,
           [=](int64_t segment, auto add) { add(sums + segment * width, 1); });
}

}  // namespace tandem::detail::cpu
