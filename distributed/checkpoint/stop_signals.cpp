#include <atomic>
#include <csignal>
#include <cstdint>
#include <ctime>
#include <mutex>

#include <tandem/distributed/checkpoint/stop_signals.h>

namespace tandem::detail {
namespace {

/// `timeout` sends one signal to a process and again to its group. No finger is that fast.
constexpr int64_t echo_nanoseconds = 50'000'000;

std::atomic<bool> has_come = false;
std::atomic<int64_t> first_interrupt = 0;

std::mutex mutex;
int watchers = 0;
struct sigaction earlier_interrupt, earlier_terminate;

int64_t nanoseconds_now() {
  timespec now = {};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

void on_signal(int number) {
  has_come = true;
  if (number != SIGINT) return;

  const int64_t now = nanoseconds_now();
  int64_t first = 0;
  if (first_interrupt.compare_exchange_strong(first, now) || now - first < echo_nanoseconds) return;

  std::signal(SIGINT, SIG_DFL);
  std::raise(SIGINT);
}

}  // namespace

StopSignals::StopSignals() {
  const std::lock_guard lock(mutex);
  if (watchers++ > 0) return;

  has_come = false;
  first_interrupt = 0;

  struct sigaction action = {};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, &earlier_interrupt);
  sigaction(SIGTERM, &action, &earlier_terminate);
}

StopSignals::~StopSignals() {
  const std::lock_guard lock(mutex);
  if (--watchers > 0) return;

  sigaction(SIGINT, &earlier_interrupt, nullptr);
  sigaction(SIGTERM, &earlier_terminate, nullptr);
}

bool StopSignals::have_come() const {
  return has_come;
}

}  // namespace tandem::detail
