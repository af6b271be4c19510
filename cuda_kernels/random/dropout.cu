// Dropout and noise: a thread draws one block of random bits, for four neighbouring elements of a sample.

#include <tandem/core/detail/pack.cuh>
#include <tandem/core/internal/dropout.h>

#include "../families.h"
#include "../launch.cuh"

namespace tandem::detail::cuda {
namespace {

constexpr int n = SampleBits::block_size;

/// This thread's block of a sample's elements.
struct SampleBlock {
  int64_t sample, block, first, available;

  static LaunchShape shape_for(const SampleBits& bits) {
    return one_thread_each(bits.samples * ceil_div(bits.sample_size, n));
  }

  __device__ explicit SampleBlock(const SampleBits& bits)
      : sample(thread_number() / ceil_div(bits.sample_size, n)),
        block(thread_number() % ceil_div(bits.sample_size, n)),
        first(sample * bits.sample_size + block * n),
        available(bits.sample_size - block * n) {}
};

template <class T>
__global__ void dropout_kernel(T* out, const T* in, DropoutMask mask) {
  const SampleBlock own(mask);
  await_previous_kernel();
  if (own.sample >= mask.samples) return;

  Pack<T, n> values = load_some<n>(in + own.first, own.available);
  const std::array<float, n> factors = mask.factors(own.sample, own.block);

  for (int i = 0; i < n; ++i) {
    values[i] = convert<T>(convert<float>(values[i]) * factors[i]);
  }
  store_some(out + own.first, values, own.available);
}

__global__ void noise_kernel(float* out, SampleNoise noise) {
  const SampleBlock own(noise);
  await_previous_kernel();
  if (own.sample >= noise.samples) return;

  store_some(out + own.first, std::bit_cast<Pack<float, n>>(noise.values(own.sample, own.block)),
             own.available);
}

}  // namespace

void Randoms::draw_for_samples(const Tensor& out, const SampleStreams& streams, bool is_normal) {
  const SampleNoise noise = {{streams, out.numel()}, is_normal};
  launch(context_, noise_kernel, SampleBlock::shape_for(noise), out.data<float>(), noise);
}

void Randoms::drop(const Tensor& out, const Tensor& in, const Dropout& dropout) {
  const DropoutMask mask(dropout, in.numel());

  with_floating_type(in.dtype(), [&]<class T>(T) {
    launch(context_, dropout_kernel<T>, SampleBlock::shape_for(mask), out.data<T>(), in.data<T>(), mask);
  });
}

}  // namespace tandem::detail::cuda
