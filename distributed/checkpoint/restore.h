#pragma once

#include <optional>

#include <tandem/distributed/checkpoint/messages.h>

// Reading checkpoints. Finding and restoring are collective, and return or throw alike on all ranks.
namespace tandem::detail {

struct Damaged {
  std::string checkpoint;
  std::string damage;
};

struct Found {
  std::string checkpoint;
  Manifest manifest;
  std::vector<Damaged> newer;
};

/// The newest checkpoint at `path` whose files match their checksums: all, or just those of `item`. Nothing
/// if there never was one. Throws if all are damaged, or on meeting a newer format.
std::optional<Found> find_whole_checkpoint(const char* call, const dist::Group& world,
                                           const std::string& path, const std::string& item = "");

/// Gives each object its part of the checkpoint. If anything does not fit on any rank, all objects get
/// their earlier state back, and one error lists every mismatch.
void restore(const char* call, const dist::Group& world, const Found& found,
             const std::vector<Tracked>& items);

}  // namespace tandem::detail
