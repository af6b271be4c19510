#pragma once

#include <tandem/core/tensor.h>

namespace tandem::detail {

/// How random bits become elements: see `philox.h`.
struct Distribution {
  enum class Kind { uniform, normal, integers };

  Kind kind;
  float offset = 0, scale = 1;  ///< uniform and normal, as float32
  float limit = 0;              ///< the largest value that uniform may give
  int64_t low = 0;              ///< integers, as int64
  uint64_t range = 0;
};

/// Random bits for each sample, which depend on its key and the stream alone. Each key covers an equal run of
/// a tensor's elements.
struct SampleStreams {
  Tensor keys;  ///< int64
  uint64_t stream;
};

/// Elements are dropped by `DropoutMask` in dropout.h, and attention's weights by `WeightDropout`.
struct Dropout : SampleStreams {
  float probability;

  float scale() const { return probability < 1 ? 1 / (1 - probability) : 0; }
};

class RandomKernels {
 public:
  virtual ~RandomKernels() = default;

  /// `state` is int64 [seed, counter]. Draws from block `counter` on, then moves it past the blocks used.
  virtual void draw(const Tensor& out, const Tensor& state, const Distribution& distribution) = 0;

  /// `out` is float32 and not empty, and gets the values of `SampleNoise` in dropout.h.
  virtual void draw_for_samples(const Tensor& out, const SampleStreams& streams, bool is_normal) = 0;

  /// Its own backward too, since the mask can be drawn again. `in` is not empty.
  virtual void drop(const Tensor& out, const Tensor& in, const Dropout& dropout) = 0;
};

}  // namespace tandem::detail
