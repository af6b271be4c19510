#include <bit>

#include <tandem/core/factories.h>

#include "../families.h"
#include "outputs.h"

namespace tandem::detail::cpu {
namespace {

/// Taps travel as the bits of floats, so that they can use the same loads and stores.
float* as_floats(const Tensor& winners) {
  return winners.defined() ? static_cast<float*>(winners.raw_data()) : nullptr;
}

template <class T>
[[gnu::flatten]] void keep_maxima(T* out, float* winners, const T* in, Windows windows, int64_t image) {
  for_each_output(windows, image, [&](OutputVector vector, auto count) {
    Floats best = splat(-INFINITY);
    Ints winner = Ints{} - 1;

    for_each_input(windows, vector, [&](int tap, int64_t at) {
      const Floats values = load(in + at, count);
      const Ints is_nan = values != values;  // NOLINT(misc-redundant-expression)
      const Ints wins = (values > best) | is_nan | (winner < 0);

      best = wins ? values : best;
      winner = wins ? Ints{} + tap : winner;
    });
    store(out + vector.output, best, count);
    store(winners + vector.output, std::bit_cast<Floats>(winner), count);
  });
}

template <class T>
[[gnu::flatten]] void keep_means(T* out, const T* in, Windows windows, int64_t image) {
  for_each_output(windows, image, [&](OutputVector vector, auto count) {
    Floats sum = {};
    for_each_input(windows, vector, [&](int, int64_t at) { sum += load(in + at, count); });
    store(out + vector.output, sum / static_cast<float>(windows.taps()), count);
  });
}

template <class T>
[[gnu::flatten]] void spread_gradient(float* grad_in, const T* grad_out, const float* winners,
                                      Windows windows, int64_t image) {
  clear_input(grad_in, windows, image);

  for_each_output(windows, image, [&](OutputVector vector, auto count) {
    const Floats grad = load(grad_out + vector.output, count);
    const Floats even_share = winners ? Floats{} : grad / static_cast<float>(windows.taps());
    const Ints winner = winners ? std::bit_cast<Ints>(load(winners + vector.output, count)) : Ints{} - 1;

    for_each_input(windows, vector, [&](int tap, int64_t at) {
      add_to(grad_in + at, winner == tap ? grad : even_share, count);
    });
  });
}

}  // namespace

void Convolutions::pool(const Tensor& out, const Tensor& winners, const Tensor& in, const Windows& windows) {
  with_floating_type(in.dtype(), [&]<class T>(T) {
    for_each_image(windows, [&](int64_t image) {
      winners.defined() ? keep_maxima(out.data<T>(), as_floats(winners), in.data<T>(), windows, image)
                        : keep_means(out.data<T>(), in.data<T>(), windows, image);
    });
  });
}

void Convolutions::pool_backward(const Tensor& grad_in, const Tensor& grad_out, const Tensor& winners,
                                 const Windows& windows) {
  const Tensor sums = grad_in.dtype() == DType::float32 ? grad_in : empty(grad_in.shape());

  with_floating_type(grad_out.dtype(), [&]<class T>(T) {
    for_each_image(windows, [&](int64_t image) {
      spread_gradient(sums.data<float>(), grad_out.data<T>(), as_floats(winners), windows, image);
    });
  });
  if (!sums.is_same(grad_in)) grad_in.copy_(sums);
}

}  // namespace tandem::detail::cpu
