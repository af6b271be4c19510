#pragma once

#include <tandem/core/random.h>

// The ops that draw random numbers. All can be captured, and draw anew at each replay.
namespace tandem {

namespace detail {
struct SamplePlanner;
}

/// While one exists, dropout and noise on this thread draw each sample's numbers from that sample's key: one
/// of int64 [samples], such as the field that `data::add_keys` appends. A sample then meets the same ones in
/// whichever batch and on whichever rank, and there is no state to save. Make one for each forward pass.
///
/// Without one, they come from the device's default generator.
class SampleKeys {
 public:
  explicit SampleKeys(const Tensor& keys);
  ~SampleKeys();
  SampleKeys(const SampleKeys&) = delete;
  SampleKeys& operator=(const SampleKeys&) = delete;

 private:
  friend struct detail::SamplePlanner;

  Tensor keys_;
  SampleKeys* outer_;
  detail::PooledVector<uint64_t> layers_called_;
};

/// Zeroes each element with `probability`, and divides the others by 1 - probability. The first dimension of
/// x runs over the samples, each of which may have several rows.
Tensor dropout(const Tensor& x, double probability);

// Noise with the shape, dtype and device of x, whose first dimension runs over the samples. It differs
// between ranks even if they are seeded alike, and with SampleKeys it is what one process would draw.

Tensor randn_like(const Tensor& x);
Tensor rand_like(const Tensor& x);

// These draw from the device's default generator, unless given another.

/// 0 to count - 1 in a random order, as int64.
Tensor randperm(int64_t count, Device device = {}, Generator* generator = nullptr);

/// Draws `count` positions from each row of weights [..., classes]: int64 [..., count]. A weight that is
/// negative or not finite, or too few that are positive, is an error like a bad id.
Tensor multinomial(const Tensor& weights, int64_t count, bool replacement = false,
                   Generator* generator = nullptr);

}  // namespace tandem
