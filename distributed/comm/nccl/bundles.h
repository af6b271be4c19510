#pragma once

#include <tandem/core/internal/kernels/elementwise.h>
#include <tandem/distributed/comm/call.h>

namespace tandem::detail {

/// One direction of an exchange, in which a peer that has many parcels has one bundle of them instead.
///
/// NCCL cuts a large group into kernels, and fuses transfers into batches, as the sizes of a rank's own
/// parcels say. Ranks that differ in that can wait for each other for good: before 2.29.7 by the cuts
/// (pytorch/pytorch#174288), and before 2.29.2 by the batches, which matter only on a network.
struct Bundles {
  enum Direction { outgoing, incoming };

  /// Both ends of a route bundle alike, since they list the same sizes.
  Bundles(std::span<const Parcel> given, int ranks, bool is_one_machine, Direction direction);

  PooledVector<Parcel> parcels;
  PooledVector<TensorCopy> copies;  ///< These fill outgoing bundles, and empty incoming ones.
};

}  // namespace tandem::detail
