#pragma once

#include <tandem/core/tensor.h>

#include "../summation.h"

namespace tandem::detail::cpu {

template <class T>
T* start_of_head(const Tensor& tensor, int64_t index) {
  return tensor.data<T>() + index / tensor.size(1) * tensor.stride(0) +
         index % tensor.size(1) * tensor.stride(1);
}

/// One head of a tensor [batch, heads, length, width]. Its rows move to and from packed float32.
template <class T>
class Head {
 public:
  Head(const Tensor& tensor, int64_t index)
      : first_(start_of_head<T>(tensor, index)), stride_(tensor.stride(2)), width_(tensor.size(3)) {}

  void read(float* to, int64_t row, int64_t rows, float factor = 1) const {
    for (int64_t i = 0; i < rows; ++i) {
      copy_row(to + i * width_, first_ + (row + i) * stride_, factor);
    }
  }

  void write(const float* from, int64_t row, int64_t rows, float factor = 1) const {
    for (int64_t i = 0; i < rows; ++i) {
      copy_row(first_ + (row + i) * stride_, from + i * width_, factor);
    }
  }

  float dot(int64_t row, const float* other) const {
    const T* own = first_ + row * stride_;
    return serial_sum(0, width_,
                      [&](int64_t i, auto count) { return load(own + i, count) * load(other + i, count); });
  }

 private:
  template <class To, class From>
  void copy_row(To* to, const From* from, float factor) const {
    for_each_vector(0, width_,
                    [&](int64_t i, auto count) { store(to + i, factor * load(from + i, count), count); });
  }

  T* first_;
  int64_t stride_;
  int64_t width_;
};

}  // namespace tandem::detail::cpu
