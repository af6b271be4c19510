#pragma once

#include <cstdint>
#include <string>

// Defined in distributed/monitor.
namespace tandem {

/// Writes curves for `tensorboard --logdir`. Each point is in the file when its call returns, so a run that
/// is killed loses none.
class SummaryWriter {
 public:
  /// Starts a new event file in `folder`, which is made if need be. Files that are there stay.
  explicit SummaryWriter(const std::string& folder);
  ~SummaryWriter();
  SummaryWriter(const SummaryWriter&) = delete;
  SummaryWriter& operator=(const SummaryWriter&) = delete;

  /// `tag` names the curve, and a slash in it groups curves. The value is stored as float32.
  void add_scalar(const std::string& tag, double value, int64_t step);

  const std::string& path() const { return path_; }

 private:
  void append(const std::string& event);

  std::string path_;
  int descriptor_ = -1;
  int64_t size_ = 0;
};

}  // namespace tandem
