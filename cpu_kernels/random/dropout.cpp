#include <tandem/core/internal/dropout.h>

#include "../families.h"
#include "../parallel.h"

namespace tandem::detail::cpu {
namespace {

/// Drawing an element's random bits takes as long as this many simple ops.
constexpr int64_t drawing_work = 8;

template <class T>
void drop_sample(T* out, const T* in, const DropoutMask& mask, int64_t sample) {
  constexpr int n = DropoutMask::block_size;

  for (int64_t first = 0; first < mask.sample_size; first += n) {
    const std::array<float, n> factors = mask.factors(sample, first / n);

    for (int i = 0; i < n && first + i < mask.sample_size; ++i) {
      out[first + i] = convert<T>(convert<float>(in[first + i]) * factors[i]);
    }
  }
}

}  // namespace

void Randoms::drop(const Tensor& out, const Tensor& in, const Dropout& dropout) {
  const DropoutMask mask(dropout, in.numel());

  with_floating_type(in.dtype(), [&]<class T>(T) {
    parallel_for(mask.samples, mask.sample_size * drawing_work, [&](int64_t begin, int64_t end) {
      for (int64_t sample = begin; sample < end; ++sample) {
        const int64_t offset = sample * mask.sample_size;
        drop_sample(out.data<T>() + offset, in.data<T>() + offset, mask, sample);
      }
    });
  });
}

}  // namespace tandem::detail::cpu
