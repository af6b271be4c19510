#pragma once

#include <tandem/core/internal/kernels/random.h>
#include <tandem/core/internal/philox.h>

namespace tandem::detail {

/// Which elements are dropped. A sample's mask depends on its key and the stream alone, not on its place in
/// the batch or on the device.
struct DropoutMask {
  static constexpr int block_size = 4;

  const int64_t* keys;
  uint64_t stream;
  float probability, scale;
  int64_t samples, sample_size;

  DropoutMask(const Dropout& dropout, int64_t elements)
      : keys(dropout.keys.data<int64_t>()),
        stream(dropout.stream),
        probability(dropout.probability),
        scale(probability < 1 ? 1 / (1 - probability) : 0),
        samples(dropout.keys.numel()),
        sample_size(elements / samples) {}

  /// What one block of a sample's elements is multiplied by.
  TANDEM_HOST_DEVICE std::array<float, block_size> factors(int64_t sample, int64_t block) const {
    const RandomBlock bits = philox(keys[sample], block, stream);

    std::array<float, block_size> result;
    for (int i = 0; i < block_size; ++i) {
      result[i] = unit_interval(bits[i]) < probability ? 0 : scale;
    }
    return result;
  }
};

}  // namespace tandem::detail
