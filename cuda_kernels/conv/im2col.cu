// A convolution as a product on patches [groups, output pixels, taps * channels of a group]. It serves where
// cuDNN is missing or has no suitable engine, at the price of holding each input once for every tap.

#include <tandem/core/internal/backend.h>

#include "../channel_packs.cuh"
#include "conv.h"

namespace tandem::detail::cuda {
namespace {

struct PatchLayout {
  Windows windows;
  int group_channels;

  __device__ int64_t offset(int64_t image, int pixel, int tap, int channel) const {
    const int64_t patch =
        (channel / group_channels * windows.images + image) * windows.output_pixels() + pixel;
    return (patch * windows.taps() + tap) * group_channels + channel % group_channels;
  }
};

template <class T, int n>
__global__ void unfold_kernel(T* patches, const T* in, const __grid_constant__ PatchLayout layout) {
  const Windows& windows = layout.windows;
  await_previous_kernel();

  for_own_packs<n>(windows, windows.output_pixels(), [&](int64_t image, int pixel, int channel) {
    const T* first = in + image * windows.input_pixels() * windows.channels + channel;

    windows.for_each_tap(pixel, [&](int tap, int source) {
      store(patches + layout.offset(image, pixel, tap, channel),
            source == Windows::outside ? Pack<T, n>{} : load<n>(first + source * windows.channels));
    });
  });
}

template <class T, int n>
__global__ void fold_kernel(T* grad_in, const float* patches, const __grid_constant__ PatchLayout layout) {
  const Windows& windows = layout.windows;
  await_previous_kernel();

  for_own_packs<n>(windows, windows.input_pixels(), [&](int64_t image, int pixel, int channel) {
    Pack<float, n> sum = {};
    windows.for_each_reader(pixel, [&](int reader, int tap) {
      sum += load<n>(patches + layout.offset(image, reader, tap, channel));
    });

    store(grad_in + (image * windows.input_pixels() + pixel) * windows.channels + channel,
          convert_all<T>(sum));
  });
}

Tensor empty_patches(const Convolution& convolution, DType dtype) {
  const int64_t pixels = convolution.windows.images * convolution.windows.output_pixels();
  return empty({convolution.groups, pixels, convolution.patch_size()},
               {.dtype = dtype, .device = convolution.input.device()});
}

Tensor unfold(const Context& context, const Convolution& convolution) {
  const PatchLayout layout = {convolution.windows, convolution.group_channels()};
  const Tensor patches = empty_patches(convolution, convolution.input.dtype());

  with_channel_pack(layout.group_channels, {convolution.input}, [&]<class T, int n>(Pack<T, n>) {
    launch(context, unfold_kernel<T, n>, thread_per_pack(layout.windows, layout.windows.output_pixels(), n),
           patches.data<T>(), convolution.input.data<T>(), layout);
  });
  return patches;
}

void fold(const Context& context, const Convolution& convolution, const Tensor& patches) {
  const PatchLayout layout = {convolution.windows, convolution.group_channels()};

  with_channel_pack(layout.group_channels, {convolution.input}, [&]<class T, int n>(Pack<T, n>) {
    launch(context, fold_kernel<T, n>, thread_per_pack(layout.windows, layout.windows.input_pixels(), n),
           convolution.input.data<T>(), patches.data<float>(), layout);
  });
}

}  // namespace

void Convolutions::convolve_unfolded(const Convolution& convolution) {
  const int groups = convolution.groups;
  const Tensor weight = convolution.weight.reshape({groups, convolution.group_filters(), -1});
  const Tensor output = convolution.output.reshape({-1, groups, convolution.group_filters()}).transpose(0, 1);

  const auto multiply = [&](const Tensor& out, const Tensor& a, const Tensor& b) {
    const auto factor = [&](const Tensor& x) { return groups == 1 ? x[0] : x; };
    backend(out).gemm.multiply(
        {.out = factor(out), .a = factor(a), .b = factor(b), .tf32 = convolution.tf32});
  };

  if (convolution.pass == Convolution::Pass::forward) {
    const Tensor by_group = output.is_contiguous() ? output : empty(output.shape(), output.options());
    multiply(by_group, unfold(context_, convolution), weight.transpose());
    if (!by_group.is_same(output)) output.copy_(by_group);
  } else if (convolution.pass == Convolution::Pass::input_gradient) {
    const Tensor patches = empty_patches(convolution, DType::float32);
    multiply(patches, output, weight);
    fold(context_, convolution, patches);
  } else {
    multiply(weight, output.transpose(), unfold(context_, convolution));
  }
}

}  // namespace tandem::detail::cuda
