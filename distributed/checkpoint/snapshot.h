#pragma once

#include <tandem/distributed/checkpoint/messages.h>

namespace tandem::detail {

/// One rank's part of a checkpoint, in host memory that training does not touch.
struct Snapshot {
  Manifest manifest;                       ///< Still without its files' sizes and checksums.
  std::map<std::string, StateDict> files;  ///< Those that this rank writes.

  // Under names that suit an error message.

  NamedTensors replicas;  ///< What other ranks must hold with the same bits.
  NamedTensors numbers;   ///< What this rank writes, and must not be NaN.
};

/// Collective. This is all that training waits for.
Snapshot take_snapshot(const char* call, const dist::Group& world, const std::vector<Tracked>& items,
                       int64_t step);

}  // namespace tandem::detail
