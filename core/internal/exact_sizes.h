#pragma once

#include <utility>

namespace tandem::detail {

/// While one lives, its thread's allocations are not rounded up to a size class. That is for shards, which
/// last for the whole run and are there to save memory.
class ExactSizes {
 public:
  explicit ExactSizes(bool is_wanted = true) : was_on_(std::exchange(is_on_, is_wanted)) {}
  ~ExactSizes() { is_on_ = was_on_; }
  ExactSizes(const ExactSizes&) = delete;
  ExactSizes& operator=(const ExactSizes&) = delete;

  static bool is_on() { return is_on_; }

 private:
  static inline thread_local bool is_on_ = false;
  bool was_on_;
};

}  // namespace tandem::detail
