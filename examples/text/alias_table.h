#pragma once

#include <cstdint>
#include <numeric>
#include <vector>

namespace tandem::examples {

/// Draws ids by weight in constant time, by Walker's alias method: every id has a bucket of equal size, and
/// what its own weight leaves of the bucket goes to one other id.
class AliasTable {
 public:
  explicit AliasTable(std::vector<double> weights) : buckets_(weights.size()) {
    const double scale = weights.size() / std::accumulate(weights.begin(), weights.end(), 0.0);
    std::vector<int32_t> light, heavy;

    for (int32_t id = 0; id < std::ssize(weights); ++id) {
      weights[id] *= scale;
      buckets_[id] = {.own_share = 0, .other = id};
      (weights[id] < 1 ? light : heavy).push_back(id);
    }

    while (!light.empty() && !heavy.empty()) {
      const int32_t id = light.back();
      const int32_t donor = heavy.back();
      light.pop_back();

      buckets_[id] = {.own_share = static_cast<uint32_t>(weights[id] * 0x1p32), .other = donor};
      weights[donor] -= 1 - weights[id];

      if (weights[donor] < 1) {
        heavy.pop_back();
        light.push_back(donor);
      }
    }
  }

  /// A ticket's high half picks a bucket, and its low half a place in the bucket.
  int64_t tickets() const { return std::ssize(buckets_) << 32; }

  int32_t id_of(int64_t ticket) const {
    const auto id = static_cast<int32_t>(ticket >> 32);
    const Bucket bucket = buckets_[id];

    // Arithmetic, because a branch on a random number is mispredicted half the time.
    const int32_t is_own = static_cast<uint32_t>(ticket) < bucket.own_share;
    return bucket.other + is_own * (id - bucket.other);
  }

 private:
  struct Bucket {
    uint32_t own_share;
    int32_t other;
  };

  std::vector<Bucket> buckets_;
};

}  // namespace tandem::examples
