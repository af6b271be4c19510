#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>

namespace tandem::detail {

/// A moment by which a wait must end, `seconds` from when it is made.
class Deadline {
 public:
  explicit Deadline(double seconds = 0) : seconds_(seconds), start_(Clock::now()) {}

  double seconds() const { return seconds_; }
  double elapsed() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }
  bool passed() const { return elapsed() >= seconds_; }

  /// Rounded up, and within what `poll` takes.
  int milliseconds_left() const {
    return static_cast<int>(std::clamp(std::ceil(1000 * (seconds_ - elapsed())), 0.0, 2e9));
  }

 private:
  using Clock = std::chrono::steady_clock;

  double seconds_;
  Clock::time_point start_;
};

/// The least time that ranks get to load the program, or to set up their GPUs' links.
inline constexpr double start_up_seconds = 60;

}  // namespace tandem::detail
