#pragma once

#include <cstdint>

namespace tandem::detail {

/// Tensors that are cut from one buffer start where a GPU allocation would, as cuBLASLt assumes.
inline constexpr int64_t slice_alignment = 256;

constexpr int64_t aligned_bytes(int64_t bytes) {
  return (bytes + slice_alignment - 1) / slice_alignment * slice_alignment;
}

}  // namespace tandem::detail
