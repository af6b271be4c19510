#pragma once

#include <cstdint>
#include <string>
#include <vector>

// A run's folder. A checkpoint enters and leaves it by one rename, so whatever has a checkpoint's name is
// whole:
//
//   step-000001000              a checkpoint
//   step-000001000.old          one that a second save of its step is replacing
//   step-000002000.partial-ID   being written or deleted
//   step-000003000.damaged      could not be read, and is never deleted
//   lock
namespace tandem::detail {

/// The paths of the checkpoints at `path`, the newest first: a run's, or `path` itself if it has a manifest.
std::vector<std::string> list_checkpoints(const std::string& path);

/// The paths of those that were set aside as damaged.
std::vector<std::string> list_damaged(const std::string& folder);

/// The right to change a run's folder, which one process has at a time. It ends with the process.
class FolderLock {
 public:
  /// Creates the folder. Throws if another job has it.
  explicit FolderLock(std::string folder);
  ~FolderLock();
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;

  /// Different for every job.
  const std::string& id() const { return id_; }

  /// Makes a finished `partial` folder the checkpoint of `step`. This is the commit point.
  void commit(const std::string& partial, int64_t step) const;

  /// Of the checkpoints up to `step` whose manifests can be read, deletes all but the newest `count`.
  void keep_newest(int count, int64_t step) const;

  /// Deletes what killed and failed saves left.
  void remove_partials() const;

  /// Returns its new path.
  std::string set_aside(const std::string& checkpoint) const;

 private:
  void acquire(const std::string& path) const;
  void discard(const std::string& checkpoint) const;

  std::string folder_;
  std::string id_;
  int descriptor_ = -1;
};

/// With its parents, unless it exists.
void create_folder(const std::string& path);

/// Whether this process sees the folder that the job `id` has locked.
bool sees_lock(const std::string& folder, const std::string& id);

/// Where the files of `step` are written. `id` is different for every save.
std::string partial_path(const std::string& folder, int64_t step, const std::string& id);

}  // namespace tandem::detail
