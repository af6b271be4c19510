#pragma once

#include <span>

#include <tandem/core/tensor.h>

namespace tandem::data {

/// The samples that a dataset is asked for, and their random numbers.
class Samples {
 public:
  explicit Samples(std::span<const int64_t> indices, uint64_t seed = 0, int64_t epoch = 0)
      : indices_(indices.begin(), indices.end()), seed_(seed), epoch_(epoch) {}

  /// Each sample's number in the dataset.
  std::span<const int64_t> indices() const { return indices_; }
  int64_t epoch() const { return epoch_; }

  // Each call draws new numbers into a CPU tensor [samples, count]. A sample's row depends on the seed, the
  // epoch, its index and the calls before, so it is the same in whichever batch and on whichever rank.

  Tensor uniform(int64_t count);  ///< float32 in [0, 1).
  Tensor normal(int64_t count);
  Tensor integers(int64_t count, int64_t low, int64_t high);  ///< int64 in [low, high).

  // For the library's own use.
  std::span<int64_t> mutable_indices() { return indices_; }

 private:
  template <class T, class Convert>
  Tensor draw(int64_t count, Convert convert);

  detail::PooledVector<int64_t> indices_;
  uint64_t seed_;
  int64_t epoch_;
  uint32_t blocks_drawn_ = 0;
};

}  // namespace tandem::data
