// Pooling. Backward gathers each input's gradient from the windows that read it, so it needs no atomics.

#include "../channel_packs.cuh"
#include "conv.h"

namespace tandem::detail::cuda {
namespace {

template <int n, class T>
__device__ void keep_maximum(T* out, int32_t* winners, const T* image, const Windows& windows, int pixel) {
  auto best = repeated<n>(-INFINITY);
  auto winner = repeated<n>(int32_t{-1});

  windows.for_each_tap(pixel, [&](int tap, int source) {
    if (source == Windows::outside) return;

    const auto values = load_floats<n>(image + source * windows.channels);
    for (int i = 0; i < n; ++i) {
      if (values[i] > best[i] || values[i] != values[i] || winner[i] < 0) {
        best[i] = values[i];
        winner[i] = tap;
      }
    }
  });
  store(out, convert_all<T>(best));
  store(winners, winner);
}

template <int n, class T>
__device__ void keep_mean(T* out, const T* image, const Windows& windows, int pixel) {
  Pack<float, n> sum = {};

  windows.for_each_tap(pixel, [&](int, int source) {
    if (source != Windows::outside) sum += load_floats<n>(image + source * windows.channels);
  });
  store(out, convert_all<T>(sum * (1.f / windows.taps())));
}

template <class T, int n>
__global__ void pool_kernel(T* out, int32_t* winners, const T* in, const __grid_constant__ Windows windows) {
  await_previous_kernel();

  for_own_packs<n>(windows, windows.output_pixels(), [&](int64_t image, int pixel, int channel) {
    const T* source = in + image * windows.input_pixels() * windows.channels + channel;
    const int64_t own = (image * windows.output_pixels() + pixel) * windows.channels + channel;

    winners ? keep_maximum<n>(out + own, winners + own, source, windows, pixel)
            : keep_mean<n>(out + own, source, windows, pixel);
  });
}

template <class T, int n>
__global__ void pool_backward_kernel(T* grad_in, const T* grad_out, const int32_t* winners,
                                     const __grid_constant__ Windows windows) {
  await_previous_kernel();

  for_own_packs<n>(windows, windows.input_pixels(), [&](int64_t image, int pixel, int channel) {
    Pack<float, n> sum = {};

    windows.for_each_reader(pixel, [&](int reader, int tap) {
      const int64_t at = (image * windows.output_pixels() + reader) * windows.channels + channel;
      const auto grad = load_floats<n>(grad_out + at);
      const auto winner = winners ? load<n>(winners + at) : repeated<n>(tap);

      for (int i = 0; i < n; ++i) {
        if (winner[i] == tap) sum[i] += grad[i];
      }
    });

    const int64_t own = (image * windows.input_pixels() + pixel) * windows.channels + channel;
    store(grad_in + own, convert_all<T>(sum * (winners ? 1.f : 1.f / windows.taps())));
  });
}

}  // namespace

void Convolutions::pool(const Tensor& out, const Tensor& winners, const Tensor& in, const Windows& windows) {
  with_channel_pack(windows.channels, {out, in, winners}, [&]<class T, int n>(Pack<T, n>) {
    launch(context_, pool_kernel<T, n>, thread_per_pack(windows, windows.output_pixels(), n), out.data<T>(),
           data_or_null<int32_t>(winners), in.data<T>(), windows);
  });
}

void Convolutions::pool_backward(const Tensor& grad_in, const Tensor& grad_out, const Tensor& winners,
                                 const Windows& windows) {
  with_channel_pack(windows.channels, {grad_in, grad_out, winners}, [&]<class T, int n>(Pack<T, n>) {
    launch(context_, pool_backward_kernel<T, n>, thread_per_pack(windows, windows.input_pixels(), n),
           grad_in.data<T>(), grad_out.data<T>(), data_or_null<int32_t>(winners), windows);
  });
}

}  // namespace tandem::detail::cuda
