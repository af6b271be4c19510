#pragma once

#include <tandem/core/tensor.h>

namespace tandem::detail {

/// Waits for the device. False for an undefined tensor.
bool has_nan(const Tensor& tensor);

/// While one lives, its thread's ops are steps of a larger one, which may discard a NaN of theirs.
class UncheckedOps {
 public:
  UncheckedOps() { ++depth_; }
  ~UncheckedOps() { --depth_; }
  UncheckedOps(const UncheckedOps&) = delete;
  UncheckedOps& operator=(const UncheckedOps&) = delete;

  static bool are_running() { return depth_ > 0; }

 private:
  static inline thread_local int depth_ = 0;
};

}  // namespace tandem::detail
