// Dropout and noise, whose random bits belong to samples.

#include <tandem/core/internal/dropout.h>

#include "../families.h"
#include "../parallel.h"

namespace tandem::detail::cpu {
namespace {

/// Drawing an element's random bits takes as long as this many simple ops.
constexpr int64_t drawing_work = 8;

/// Calls `use(position, value)` for each element, with the values that `draw(sample, block)` gives.
template <class Draw, class Use>
void for_each_drawn(const SampleBits& bits, const Draw& draw, const Use& use) {
  constexpr int n = SampleBits::block_size;
  const int64_t size = bits.sample_size;

  parallel_for(bits.samples, size * drawing_work, [=](int64_t begin, int64_t end) {
    for (int64_t sample = begin; sample < end; ++sample) {
      for (int64_t first = 0; first < size; first += n) {
        const std::array<float, n> values = draw(sample, first / n);

        for (int i = 0; i < n && first + i < size; ++i) {
          use(sample * size + first + i, values[i]);
        }
      }
    }
  });
}

}  // namespace

void Randoms::draw_for_samples(const Tensor& out, const SampleStreams& streams, bool is_normal) {
  const SampleNoise noise = {{streams, out.numel()}, is_normal};

  for_each_drawn(
      noise, [=](int64_t sample, int64_t block) { return noise.values(sample, block); },
      [to = out.data<float>()](int64_t i, float value) { to[i] = value; });
}

void Randoms::drop(const Tensor& out, const Tensor& in, const Dropout& dropout) {
  const DropoutMask mask(dropout, in.numel());

  with_floating_type(in.dtype(), [&]<class T>(T) {
    for_each_drawn(
        mask, [=](int64_t sample, int64_t block) { return mask.factors(sample, block); },
        [to = out.data<T>(), from = in.data<T>()](int64_t i, float factor) {
          to[i] = convert<T>(convert<float>(from[i]) * factor);
        });
  });
}

}  // namespace tandem::detail::cpu
