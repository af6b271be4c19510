#pragma once

#include <memory>

namespace tandem::detail {

/// A flag that decides what a step computes, such as a module's evaluation mode. A CUDA graph holds only for
/// the modes that its step found when it was captured.
class Mode {
 public:
  Mode() = default;
  Mode(Mode&&) noexcept = default;

  explicit operator bool() const;
  void set(bool is_set);

 private:
  bool is_set_ = false;
  mutable std::shared_ptr<bool> copy_for_steps_;  ///< Null until a captured step uses it.
};

}  // namespace tandem::detail
