#pragma once

#include <tandem/core/detail/pack.cuh>
#include <tandem/core/internal/kernels/attention.h>
#include <tandem/core/internal/normalizers.h>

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

template <class T>
struct Task : Tensors<T> {
  float scale;
  bool is_causal;
  Normalizer* normalizers;  ///< [heads, queries], in units of log 2

  explicit Task(const Attention& attention)
      : Tensors<T>(attention),
        scale(attention.scale),
        is_causal(attention.is_causal),
        normalizers(static_cast<Normalizer*>(attention.normalizers.raw_data())) {}

  /// A query sees this many keys, from the first on.
  __device__ int keys_seen_by(int query) const {
    return is_causal ? min(query + 1, this->key.length()) : this->key.length();
  }
};

}  // namespace tandem::detail::cuda::attention
