#pragma once

#include <tandem/core/internal/kernels/elementwise.h>
#include <tandem/distributed/comm/call.h>

namespace tandem::detail {

/// One direction of an exchange, in which a peer that has many parcels has one bundle of them instead.
///
/// NCCL cuts a large group into several kernels, where the sizes of a rank's own parcels say. Before 2.29.7,
/// ranks that cut differently can wait for each other for good (pytorch/pytorch#174288).
struct Bundles {
  enum Direction { outgoing, incoming };

  /// Both ends of a route bundle alike, since they list the same sizes.
  Bundles(std::span<const Parcel> given, int ranks, Direction direction);

  PooledVector<Parcel> parcels;
  PooledVector<TensorCopy> copies;  ///< These fill outgoing bundles, and empty incoming ones.
};

}  // namespace tandem::detail
