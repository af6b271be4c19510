#pragma once

#include <optional>

#include <tandem/distributed/checkpoint/messages.h>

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

/// Collective. The newest checkpoint at `path` whose files match their checksums and can be parsed: all, or
/// just those of `item`. Nothing if there never was one. Throws if all are damaged, or on meeting a newer
/// format.
std::optional<Found> find_whole_checkpoint(const char* call, const dist::Group& world,
                                           const std::string& path, const std::string& item = "");

}  // namespace tandem::detail
