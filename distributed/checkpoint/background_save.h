#pragma once

#include <atomic>
#include <future>

#include <tandem/core/internal/file.h>
#include <tandem/distributed/checkpoint/folder.h>
#include <tandem/distributed/checkpoint/snapshot.h>

namespace tandem::detail {

/// Takes a snapshot to disk while training goes on.
///
/// Each rank writes its files and then a receipt. The rank that has the folder's lock waits for all receipts,
/// compares the replicas, writes the manifest and commits. The threads meet only through the folder, so
/// collectives stay with the training thread, and a commit does not wait for the next step.
class BackgroundSave {
 public:
  /// Writes what the snapshot has borrowed, as far as the page cache. `lock` is null on all ranks but the
  /// first.
  BackgroundSave(Snapshot snapshot, std::string partial, int rank, const FolderLock* lock, int keep);

  /// Waits for this rank's files, but not for other ranks'.
  ~BackgroundSave();

  int64_t step() const { return manifest_.step; }

  /// Without waiting.
  bool has_ended() const;
  bool has_failed() const;

  // These return what went wrong, or nothing.

  std::string wait_for_files() const;
  std::string wait_for_commit();

 private:
  void write(const Contents& contents);
  void sync_files();
  void commit() const;
  std::vector<Receipt> await_receipts() const;
  std::string receipt_path(int rank) const;

  const Manifest manifest_;
  const std::string partial_;
  const int rank_;
  const FolderLock* const lock_;
  const int keep_;

  // The writing thread's, once it runs.

  Contents copied_;
  std::map<std::string, AtomicFile> unsynced_;
  Receipt receipt_;

  std::atomic<bool> gives_up_ = false;
  std::shared_future<std::string> written_;
  std::shared_future<std::string> committed_;
};

}  // namespace tandem::detail
