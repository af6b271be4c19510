#pragma once

#include <algorithm>

#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/tensor_impl.h>

namespace tandem::detail {

/// The dimensions that a reduction removes, in ascending order.
inline Shape reduced_dims(const char* op, const Tensor& x, const Shape& given) {
  Shape dims = given.empty() ? x.shape() : given;

  for (size_t i = 0; i < dims.size(); ++i)
    dims[i] = given.empty() ? i : checked_dim(op, given[i], x.dim(), x.shape());
  std::sort(dims.begin(), dims.end());

  if (std::adjacent_find(dims.begin(), dims.end()) != dims.end())
    fail(op, ": ", given, " repeats a dimension");
  return dims;
}

/// The elements behind each result.
inline int64_t count_along(const Tensor& x, const Shape& dims) {
  int64_t count = 1;
  for (const int64_t dim : dims)
    count *= x.size(dim);
  return count;
}

}  // namespace tandem::detail
