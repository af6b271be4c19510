#pragma once

#include <initializer_list>

#include <tandem/core/detail/pack.cuh>
#include <tandem/core/internal/windows.h>

#include "launch.cuh"

// In all kernels on images, a thread takes a pack of neighbouring channels.
namespace tandem::detail::cuda {

/// Calls `function(Pack<T, n>{})` for the first tensor's floating type. Packs have 16 bytes if `channels` and
/// the addresses allow, and otherwise one element. Undefined tensors are passed over.
template <class Function>
void with_channel_pack(int64_t channels, std::initializer_list<Tensor> tensors, Function&& function) {
  with_floating_type(tensors.begin()->dtype(), [&]<class T>(T) {
    const auto is_packed = [](const Tensor& x) {
      return !x.defined() || is_aligned<16>(static_cast<const char*>(x.raw_data()));
    };
    const bool packs = channels % pack_size<T> == 0 && std::all_of(tensors.begin(), tensors.end(), is_packed);

    packs ? function(Pack<T, pack_size<T>>{}) : function(Pack<T, 1>{});
  });
}

/// x runs over the packs of one image, so that a thread finds its place by 32-bit division, and y over
/// images.
inline LaunchShape thread_per_pack(const Windows& windows, int pixels, int n) {
  const int64_t packs = int64_t{pixels} * (windows.channels / n);

  return {.grid = dim3(ceil_div(packs, usual_block), std::min(windows.images, grid_limit)),
          .block = usual_block};
}

/// Calls `visit(image, pixel, first channel)` for this thread's packs in such a grid.
template <int n, class Visit>
__device__ void for_own_packs(const Windows& windows, int pixels, Visit visit) {
  const unsigned packs = windows.channels / n;
  const unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
  const int pixel = index / packs;
  if (pixel >= pixels) return;

  for (int64_t image = blockIdx.y; image < windows.images; image += gridDim.y) {
    visit(image, pixel, static_cast<int>(index % packs) * n);
  }
}

template <int n, class T>
__device__ Pack<float, n> load_floats(const T* first) {
  return convert_all<float>(load<n>(first));
}

}  // namespace tandem::detail::cuda
