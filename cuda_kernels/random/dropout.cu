// Dropout: a thread draws one block of random bits, for four neighbouring elements of a sample.

#include <tandem/core/detail/pack.cuh>
#include <tandem/core/internal/dropout.h>

#include "../families.h"
#include "../launch.cuh"

namespace tandem::detail::cuda {
namespace {

constexpr int n = DropoutMask::block_size;

template <class T>
__global__ void dropout_kernel(T* out, const T* in, DropoutMask mask, int64_t blocks_per_sample) {
  await_previous_kernel();

  for (int64_t index = thread_number(); index < mask.samples * blocks_per_sample; index += thread_count()) {
    const int64_t sample = index / blocks_per_sample;
    const int64_t block = index % blocks_per_sample;
    const int64_t first = sample * mask.sample_size + block * n;
    const int64_t available = mask.sample_size - block * n;

    Pack<T, n> values = load_some<n>(in + first, available);
    const std::array<float, n> factors = mask.factors(sample, block);

    for (int i = 0; i < n; ++i) {
      values[i] = convert<T>(convert<float>(values[i]) * factors[i]);
    }
    store_some(out + first, values, available);
  }
}

}  // namespace

void Randoms::drop(const Tensor& out, const Tensor& in, const Dropout& dropout) {
  const DropoutMask mask(dropout, in.numel());
  const int64_t blocks_per_sample = ceil_div(mask.sample_size, n);

  with_floating_type(in.dtype(), [&]<class T>(T) {
    launch(context_, dropout_kernel<T>, one_thread_each(mask.samples * blocks_per_sample), out.data<T>(),
           in.data<T>(), mask, blocks_per_sample);
  });
}

}  // namespace tandem::detail::cuda
