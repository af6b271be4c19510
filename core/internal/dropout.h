#pragma once

#include <tandem/core/internal/data_or_null.h>
#include <tandem/core/internal/kernels/random.h>
#include <tandem/core/internal/philox.h>

namespace tandem::detail {

/// A sample's random bits, which do not depend on its place in the batch or on the device.
struct SampleBits {
  static constexpr int block_size = 4;

  const int64_t* keys;
  uint64_t stream;
  int64_t samples, sample_size;

  SampleBits(const SampleStreams& streams, int64_t elements)
      : keys(streams.keys.data<int64_t>()),
        stream(streams.stream),
        samples(streams.keys.numel()),
        sample_size(elements / samples) {}

  TANDEM_HOST_DEVICE RandomBlock bits(int64_t sample, int64_t block) const {
    return philox(keys[sample], block, stream);
  }
};

/// Standard normal, or uniform in [0, 1).
struct SampleNoise : SampleBits {
  bool is_normal;

  TANDEM_HOST_DEVICE std::array<float, block_size> values(int64_t sample, int64_t block) const {
    const Distribution standard = {.limit = 1};
    return is_normal ? normal_values(bits(sample, block), standard)
                     : uniform_values(bits(sample, block), standard);
  }
};

/// Which elements are dropped.
struct DropoutMask : SampleBits {
  float probability, scale;

  DropoutMask(const Dropout& dropout, int64_t elements)
      : SampleBits(dropout, elements), probability(dropout.probability), scale(dropout.scale()) {}

  /// What one block of a sample's elements is multiplied by.
  TANDEM_HOST_DEVICE std::array<float, block_size> factors(int64_t sample, int64_t block) const {
    const RandomBlock random = bits(sample, block);

    std::array<float, block_size> result;
    for (int i = 0; i < block_size; ++i) {
      result[i] = unit_interval(random[i]) < probability ? 0 : scale;
    }
    return result;
  }
};

/// Which weights of one head's attention are dropped. Kernels meet them in several orders, so each is decided
/// alone, by a hash that is far cheaper than Philox. That seeds the head.
struct HeadDropout {
  uint32_t query_seed, key_seed;
  float probability, scale;

  TANDEM_HOST_DEVICE float factor(uint32_t query, uint32_t key) const {
    return unit_interval(mixed(mixed(query_seed + query) + mixed(key_seed + key))) < probability ? 0 : scale;
  }

  /// With the constants of Wellons's lowbias32.
  TANDEM_HOST_DEVICE static uint32_t mixed(uint32_t x) {
    x = (x ^ x >> 16) * 0x7feb352d;
    x = (x ^ x >> 15) * 0x846ca68b;
    return x ^ x >> 16;
  }
};

class WeightDropout {
 public:
  /// `heads` counts those of the whole batch.
  WeightDropout(const Dropout& dropout, int64_t heads)
      : keys_(data_or_null<int64_t>(dropout.keys)),
        stream_(dropout.stream),
        heads_of_sample_(keys_ && heads > 0 ? heads / dropout.keys.numel() : 1),
        probability_(dropout.probability),
        scale_(dropout.scale()) {}

  TANDEM_HOST_DEVICE HeadDropout operator[](unsigned head) const {
    if (!keys_) return {};

    const RandomBlock seeds = philox(keys_[head / heads_of_sample_], head % heads_of_sample_, stream_);
    return {seeds[0], seeds[1], probability_, scale_};
  }

 private:
  const int64_t* keys_;
  uint64_t stream_;
  unsigned heads_of_sample_;
  float probability_, scale_;
};

}  // namespace tandem::detail
