#pragma once

#include "../indices.cuh"

namespace tandem::detail::cuda {

/// Where the bags of a lookup lie among its slots.
struct BagBounds {
  Indices offsets, last_end;  ///< Either may be null.
  int64_t bags, slots;

  static BagBounds of(const Tensor& ids, const Tensor& offsets, const Tensor& end) {
    if (!offsets.defined()) return {Indices(), Indices(), ids.size(0), ids.numel()};
    return {Indices(offsets), end.defined() ? Indices(end) : Indices(), offsets.numel(), ids.numel()};
  }

  /// With offsets: where a bag begins, as they say it. The one after the last begins where that ends.
  __device__ int64_t operator[](int64_t bag) const {
    return bag < bags ? offsets[bag] : last_end ? last_end[0] : slots;
  }

  /// The same, but within the slots even if the offsets are bad.
  __device__ int64_t clamped(int64_t bag) const { return min(max((*this)[bag], int64_t{0}), slots); }
};

}  // namespace tandem::detail::cuda
