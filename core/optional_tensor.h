#pragma once

#include <utility>

#include <tandem/core/tensor.h>

namespace tandem {

/// A tensor among options. Unlike a Tensor, it lets options that leave it out be `constexpr`.
class OptionalTensor {
 public:
  constexpr OptionalTensor() = default;
  OptionalTensor(const Tensor& tensor) : held_(hold(tensor)) {}
  constexpr OptionalTensor(const OptionalTensor& other) : held_(other.held_ ? hold(*other.held_) : nullptr) {}

  constexpr OptionalTensor& operator=(OptionalTensor other) {
    std::swap(held_, other.held_);
    return *this;
  }

  constexpr ~OptionalTensor() {
    if (held_) release(held_);
  }

  /// Undefined if there is none.
  Tensor get() const { return held_ ? *held_ : Tensor(); }

 private:
  static Tensor* hold(const Tensor& tensor) {
    return tensor.defined() ? new (detail::pooled_allocate(sizeof(Tensor))) Tensor(tensor) : nullptr;
  }

  static void release(Tensor* held) {
    held->~Tensor();
    detail::pooled_free(held, sizeof(Tensor));
  }

  Tensor* held_ = nullptr;
};

}  // namespace tandem
