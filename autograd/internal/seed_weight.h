#pragma once

#include <utility>

#include <tandem/core/tensor.h>

namespace tandem::detail {

/// While this lives, its thread's gradients are those of a loss times `weight`, one number on the device, as
/// gradient sync has them. Hooks and `retain_grad` show those of the loss itself.
class SeedWeight {
 public:
  explicit SeedWeight(const Tensor& weight) : outer_(std::exchange(current_, &weight)) {}
  ~SeedWeight() { current_ = outer_; }
  SeedWeight(const SeedWeight&) = delete;
  SeedWeight& operator=(const SeedWeight&) = delete;

  /// Undefined for 1.
  static Tensor current() { return current_ ? *current_ : Tensor(); }

 private:
  static inline thread_local const Tensor* current_ = nullptr;
  const Tensor* outer_;
};

}  // namespace tandem::detail
