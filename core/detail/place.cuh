#pragma once

#include <tandem/core/detail/pack.cuh>
#include <tandem/core/detail/strided.h>

// Elementwise kernels take tensors of any strides. Each thread has one pack along the innermost dimension.
namespace tandem::detail::cuda {

/// Where this thread's pack of n elements lies in each operand.
template <int n, size_t operands>
class Place {
 public:
  using Layout = StridedLayout<operands>;

  /// The threads that a layout needs.
  static int64_t count(const Layout& layout) {
    int64_t packs = (layout.sizes[0] + n - 1) / n;
    for (int dim = 1; dim < layout.rank; ++dim) {
      packs *= layout.sizes[dim];
    }
    return packs;
  }

  __device__ explicit Place(const Layout& layout) : layout_(layout) {
    int64_t pack = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
    int64_t outer = 0;

    // Contiguous tensors have rank 1, and get by without a division.
    if (layout.rank > 1) {
      const int64_t packs_in_row = (layout.sizes[0] + n - 1) / n;
      outer = pack / packs_in_row;
      pack -= outer * packs_in_row;
    }
    advance(0, pack * n);

#pragma unroll 1
    for (int dim = 1; dim < layout.rank; ++dim) {
      advance(dim, outer % layout.sizes[dim]);
      outer /= layout.sizes[dim];
    }
    available_ = outer == 0 ? layout.sizes[0] - pack * n : 0;
  }

  __device__ bool is_past_end() const {
    return available_ <= 0;
  }

  __device__ bool holds(int element) const {
    return element < available_;
  }

  template <class T>
  __device__ Pack<T, n> read(int operand, const T* data) const {
    return load_some<n>(data + offsets_[operand], available_, layout_.strides[operand][0]);
  }

  template <class T>
  __device__ void write(int operand, T* data, const Pack<T, n>& pack) const {
    store_some(data + offsets_[operand], pack, available_, layout_.strides[operand][0]);
  }

 private:
  __device__ void advance(int dim, int64_t steps) {
#pragma unroll
    for (size_t operand = 0; operand < operands; ++operand) {
      offsets_[operand] += steps * layout_.strides[operand][dim];
    }
  }

  const Layout& layout_;
  int64_t offsets_[operands] = {};
  int64_t available_;
};

}  // namespace tandem::detail::cuda
