#pragma once

#include <tandem/core/detail/pack.cuh>
#include <tandem/core/internal/kernels/attention.h>

// An attention's tensors, as kernels take them.
namespace tandem::detail::cuda::attention {

/// One head's matrix.
template <class T>
struct Rows {
  T* first;
  int64_t stride;
  int count, width;
  bool is_chunked;  ///< Whether each row is made of whole, aligned pieces of 16 bytes.

  __device__ T* operator[](int row) const { return first + row * stride; }
};

/// A tensor [batch, heads, length, width], whose heads are numbered through the batch.
template <class T>
class Heads {
 public:
  explicit Heads(const Tensor& tensor)
      : rows_{tensor.data<T>(), tensor.stride(2), static_cast<int>(tensor.size(2)),
              static_cast<int>(tensor.size(3))},
        batch_stride_(tensor.stride(0)),
        head_stride_(tensor.stride(1)),
        heads_(tensor.size(1)) {
    rows_.is_chunked = is_aligned<pack_size<T>>(rows_.first) &&
                       (batch_stride_ | head_stride_ | rows_.stride | rows_.width) % pack_size<T> == 0;
  }

  __host__ __device__ int length() const { return rows_.count; }

  __device__ Rows<T> operator[](unsigned head) const {
    Rows<T> rows = rows_;
    rows.first += head / heads_ * batch_stride_ + head % heads_ * head_stride_;
    return rows;
  }

 private:
  Rows<T> rows_;
  int64_t batch_stride_, head_stride_;
  unsigned heads_;
};

template <class T>
struct Tensors {
  Heads<T> query, key, value, out;

  explicit Tensors(const AttentionTensors& tensors)
      : query(tensors.query), key(tensors.key), value(tensors.value), out(tensors.out) {}
};

}  // namespace tandem::detail::cuda::attention
