#pragma once

#include <thread>

#include <tandem/distributed/launch/deadline.h>

namespace tandem::detail {

/// Polls before a sleep, since waking a sleeping core costs more than a small message does. But where the
/// peer is always late, or other programs want the cores, that is waste: each spin in vain doubles the number
/// of waits that go without.
class Spinner {
 public:
  /// For a rank with a core to itself. Only the thread that made the spinner has that core.
  void note_own_core() { has_own_core_ = true; }
  bool has_own_core() const { return has_own_core_ && std::this_thread::get_id() == thread_; }

  /// Whether `is_ready()` came true. Without a core of its own, the thread gives way between tries.
  template <class IsReady>
  bool spin(const IsReady& is_ready) {
    const bool keeps_core = has_own_core();
    const bool is_penalized = waits_without_spin_ > 0;
    if (is_penalized) --waits_without_spin_;

    const Deadline limit(!is_penalized ? long_seconds : keeps_core ? short_seconds : 0);
    for (int tries = 0; !limit.passed(); ++tries) {
      if (is_ready()) {
        if (tries > 0 && !is_penalized) penalty_ /= 2;
        return true;
      }
      keeps_core ? relax() : std::this_thread::yield();
    }

    if (!is_penalized) {
      waits_without_spin_ = penalty_;
      penalty_ = std::min(2 * penalty_ + 1, max_penalty);
    }
    return false;
  }

 private:
  static constexpr double long_seconds = 1e-3;
  static constexpr double short_seconds = 20e-6;  ///< Enough for a peer that is in the same call.
  static constexpr int max_penalty = 255;

  static void relax() {
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
  }

  const std::thread::id thread_ = std::this_thread::get_id();
  bool has_own_core_ = false;
  int penalty_ = 0;
  int waits_without_spin_ = 0;
};

}  // namespace tandem::detail
