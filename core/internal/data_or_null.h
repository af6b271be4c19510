#pragma once

#include <tandem/core/tensor.h>

namespace tandem::detail {

/// The elements of a tensor that may be absent.
template <class T>
T* data_or_null(const Tensor& tensor) {
  return tensor.defined() ? tensor.data<T>() : nullptr;
}

}  // namespace tandem::detail
