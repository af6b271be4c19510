#pragma once

#include <cstdint>

namespace tandem::detail {

/// Tells sequences of words apart. It guards against accidents, not against an adversary.
class Hash {
 public:
  /// Each step is a bijection, so changing any one word changes the value.
  void add(uint64_t word) {
    value_ = (value_ ^ word) * golden_ratio;
    value_ ^= value_ >> 29;
  }

  uint64_t value() const { return value_; }

 private:
  static constexpr uint64_t golden_ratio = 0x9e3779b97f4a7c15;

  uint64_t value_ = golden_ratio;
};

}  // namespace tandem::detail
