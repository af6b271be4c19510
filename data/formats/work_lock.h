#pragma once

#include <chrono>
#include <thread>

namespace tandem::detail {

/// Lets one process do some work while others wait for the result. It only saves work, so it never keeps a
/// process waiting for one that does none.
///
/// The system's lock is not enough for that: a stopped process keeps it, and so do the forked children of a
/// killed one. So the holder also keeps touching the file, and is ignored once it has ceased to.
class WorkLock {
 public:
  /// Waits for the lock of an open file, but no longer than `patience`.
  WorkLock(int descriptor, std::chrono::seconds patience);
  ~WorkLock();
  WorkLock(const WorkLock&) = delete;
  WorkLock& operator=(const WorkLock&) = delete;

 private:
  int descriptor_;
  std::jthread pulse_;
};

}  // namespace tandem::detail
