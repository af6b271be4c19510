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

/// Elements are dropped by `DropoutMask` in dropout.h. Each key covers an equal run of elements.
struct Dropout {
  Tensor keys;  ///< int64
  uint64_t stream;
  float probability;
};

class RandomKernels {
 public:
  virtual ~RandomKernels() = default;

  /// `state` is int64 [seed, counter]. Draws from block `counter` on, then moves it past the blocks used.
  virtual void draw(const Tensor& out, const Tensor& state, const Distribution& distribution) = 0;

  /// Its own backward too, since the mask can be drawn again. `in` is not empty.
  virtual void drop(const Tensor& out, const Tensor& in, const Dropout& dropout) = 0;
};

}  // namespace tandem::detail
