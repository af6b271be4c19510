#pragma once

#include <functional>
#include <optional>

#include <tandem/distributed/checkpoint.h>

#include "program.h"

namespace tandem::examples {

/// A dist::Checkpoint as `--checkpoint` and the flags that go with it ask for it. Without them it only counts
/// steps.
class Checkpoints {
 public:
  Checkpoints(const dist::Group& world, const CommonSettings& settings);

  void track(const dist::Group& group, const std::vector<dist::Checkpoint::Item>& items);

  /// Says where training starts. `fingerprints` may read data, so it is called only if there are checkpoints.
  void resume(const std::function<dist::Fingerprints()>& fingerprints);

  /// Throws Stopped after a signal, once the checkpoint is on disk.
  void step();

  /// Saves the last step.
  void finish();

  int64_t steps() const { return steps_; }

 private:
  CommonSettings settings_;
  bool speaks_;
  std::optional<dist::Checkpoint> checkpoint_;
  int64_t steps_ = 0;
};

}  // namespace tandem::examples
