#include <cerrno>
#include <condition_variable>
#include <mutex>
#include <utility>

#include <sys/file.h>
#include <sys/stat.h>

#include <tandem/data/formats/work_lock.h>

namespace tandem::detail {
namespace {

constexpr std::chrono::milliseconds pulse_period(100);

/// Some file systems keep times in whole seconds.
constexpr std::chrono::seconds longest_silence(2);

std::pair<int64_t, int64_t> last_touch(int descriptor) {
  struct stat status = {};
  fstat(descriptor, &status);
  return {status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

/// Returns whether it got the lock.
bool lock_unless_abandoned(int descriptor, std::chrono::seconds patience) {
  using Clock = std::chrono::steady_clock;

  const Clock::time_point start = Clock::now();
  Clock::time_point heard = start;
  std::pair touch = last_touch(descriptor);

  while (flock(descriptor, LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) return false;

    const Clock::time_point now = Clock::now();
    if (const std::pair latest = last_touch(descriptor); std::exchange(touch, latest) != latest) heard = now;
    if (now - heard > longest_silence || now - start > patience) return false;

    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return true;
}

void keep_touching(const std::stop_token& stop, int descriptor) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any stopped;

  while (!stopped.wait_for(lock, stop, pulse_period, [&] { return stop.stop_requested(); })) {
    futimens(descriptor, nullptr);
  }
}

}  // namespace

WorkLock::WorkLock(int descriptor, std::chrono::seconds patience) : descriptor_(descriptor) {
  if (lock_unless_abandoned(descriptor, patience)) pulse_ = std::jthread(keep_touching, descriptor);
}

// Closing the file would leave it locked for as long as a child that was forked meanwhile lives.
WorkLock::~WorkLock() {
  flock(descriptor_, LOCK_UN);
}

}  // namespace tandem::detail
