#pragma once

#include <tandem/data/dataset.h>
#include <tandem/distributed/checkpoint.h>
#include <tandem/distributed/checkpoint/tracked.h>

namespace tandem::detail {

/// What a program has recorded, and the data of its loaders.
class RunFingerprints {
 public:
  void record(const std::string& name, const std::string& value) { recorded_[name] = value; }

  /// Collective: those of all ranks. Where ranks differ, as when each has files of its own, all values count.
  dist::Fingerprints gather(const char* call, const dist::Group& world, const std::vector<Tracked>& items);

 private:
  struct Known {
    data::Dataset dataset;
    std::string fingerprint;
  };

  dist::Fingerprints on_this_rank(const std::vector<Tracked>& items);

  dist::Fingerprints recorded_;
  std::map<std::string, Known> datasets_;  ///< By item, so that each is read once.
};

struct Changes {
  std::string refusal;                ///< Lines for an error, or nothing.
  std::vector<std::string> warnings;  ///< Of those that are allowed.
};

/// A name that only one side has is no change: an older checkpoint has none.
Changes changes_between(const dist::Fingerprints& saved, const dist::Fingerprints& present,
                        const std::vector<std::string>& may_change);

}  // namespace tandem::detail
