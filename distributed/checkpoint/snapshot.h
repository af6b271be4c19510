#pragma once

#include <tandem/distributed/checkpoint/messages.h>

namespace tandem::detail {

/// What a rank writes and checks of some items, in host memory.
struct Contents {
  std::map<std::string, StateDict> files = {};

  // Under names that suit an error message.

  NamedTensors replicas = {};  ///< What other ranks must hold with the same bits.
  NamedTensors numbers = {};   ///< What this rank writes, and must not be NaN.
};

/// One rank's part of a checkpoint.
struct Snapshot {
  Manifest manifest;     ///< Still without its files' sizes and checksums.
  Contents copied = {};  ///< Training does not touch these.

  /// Items with a large shard on the CPU, for which there may be no room twice. These are the objects' own
  /// tensors, and must be written before training goes on.
  Contents borrowed = {};
};

/// Collective.
Snapshot take_snapshot(const char* call, const dist::Group& world, const std::vector<Tracked>& items,
                       int64_t step);

}  // namespace tandem::detail
