#pragma once

#include <optional>

#include <tandem/core/tensor.h>

namespace tandem::detail {

/// The elements that a view takes from a tensor. In autograd, that tensor is taken to be contiguous.
struct Region {
  Shape shape;
  Shape strides;
  int64_t offset = 0;

  /// All of a contiguous tensor.
  static Region whole(const Shape& shape);

  /// These elements of `base`, as a view that autograd does not follow.
  Tensor of(const Tensor& base) const;

  /// Where `inner`, a region of this one's elements in row-major order, lies in the tensor. Nothing if it is
  /// empty, or if no strides describe it there.
  std::optional<Region> part(const Region& inner) const;
};

}  // namespace tandem::detail
