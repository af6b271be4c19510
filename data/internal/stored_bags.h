#pragma once

#include <vector>

#include <tandem/data/batch.h>

// On its way through a loader a sample's bag stays where it was read, and a row only refers to it. So rows
// have one size whatever the bags' lengths, and ids are copied once more, when their batch is packed.
namespace tandem::detail {

struct StoredBag {
  /// With the allocator's share, for the memory budget.
  static constexpr int64_t overhead_bytes = 64;

  std::shared_ptr<const int64_t> ids = {};
  const float* weights = nullptr;  ///< They live as long as `ids`.
  int64_t length = 0;

  static StoredBag copy_of(std::span<const int64_t> ids, std::span<const float> weights);
};

/// The rows of a field of bags on the CPU, be it packed or not. Throws if its offsets are out of order.
std::shared_ptr<StoredBag[]> stored_bags_of(const data::Batch& batch, int64_t field);

/// Of a batch on the CPU.
data::Batch with_packed_bags(data::Batch batch);

/// Packs stored bags into one buffer, and brings that to a device.
class BagPacker {
 public:
  explicit BagPacker(Device device) : device_(device) {}

  PooledVector<Bags> pack(std::span<const BagParts> fields, int64_t rows);

  /// Makes these the bags of `batch`, which has those fields.
  void pack_into(data::Batch& batch, std::span<const BagParts> fields);

 private:
  int64_t room_for(size_t field, int64_t slots);

  Device device_;
  PooledVector<int64_t> room_;
};

}  // namespace tandem::detail
