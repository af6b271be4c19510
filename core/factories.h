#pragma once

#include <algorithm>
#include <initializer_list>
#include <vector>

#include <tandem/core/tensor.h>

namespace tandem {

/// Elements are left unwritten.
Tensor empty(Shape shape, TensorOptions options = {});
Tensor full(Shape shape, double value, TensorOptions options = {});
Tensor zeros(Shape shape, TensorOptions options = {});
Tensor ones(Shape shape, TensorOptions options = {});

/// 0, 1, ..., count - 1, as int64.
Tensor arange(int64_t count, Device device = {});

/// A copy of `values`, of rank 1, with the dtype of T.
template <class T>
Tensor tensor(const std::vector<T>& values, Device device = {}) {
  const Tensor result = empty({static_cast<int64_t>(values.size())}, {.dtype = dtype_of<T>()});
  std::copy(values.begin(), values.end(), result.data<T>(detail::Caller::library));
  return result.to(device);
}

/// `tensor({1, 2.5})` is float32; write `tensor<int64_t>({1, 2})` for another dtype.
template <class T = float>
Tensor tensor(std::initializer_list<std::type_identity_t<T>> values, Device device = {}) {
  return tensor(std::vector<T>(values), device);
}

}  // namespace tandem
