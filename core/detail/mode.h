#pragma once

#include <cstdint>
#include <utility>

namespace tandem::detail {

/// A flag that decides what a step computes, such as a module's evaluation mode. A CUDA graph holds only for
/// the modes under which it was captured.
class Mode {
 public:
  Mode() = default;
  Mode(Mode&& other) noexcept : token_(other.token_), is_set_(std::exchange(other.is_set_, false)) {}
  ~Mode() {
    if (is_set_) set(false);
  }

  explicit operator bool() const { return is_set_; }
  void set(bool is_set);

  /// Tells apart the sets of modes that are set.
  static uint64_t signature();

 private:
  uint64_t token_ = 0;
  bool is_set_ = false;
};

}  // namespace tandem::detail
