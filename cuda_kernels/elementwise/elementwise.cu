// Elementwise ops on tensors of any strides. Each thread takes one pack along the innermost dimension.
//
// The op is an argument, and not a template parameter: all threads take the same branch, which is free beside
// the memory traffic, and a couple of dozen kernels do the work of hundreds.

#include <tandem/core/internal/strided.h>

#include "../families.h"
#include "../launch.cuh"
#include "../pack.cuh"
#include "../ptx/mma.cuh"
#include "transpose.h"

namespace tandem::detail::cuda {
namespace {

/// An input of a binary op: a tensor, or if `data` is null a number.
template <class T>
struct Input {
  const T* data = nullptr;
  Compute<T> number = {};

  explicit Input(Operand operand) {
    if (operand.is_tensor()) {
      data = static_cast<const T*>(operand.tensor().raw_data());
    } else {
      number = convert<Compute<T>>(operand.number());
    }
  }
};

/// This thread's pack of n elements in each operand. The output is operand 0.
template <int n>
class Place {
 public:
  __device__ explicit Place(const StridedLayout& layout) : layout_(layout) {
    int64_t pack = thread_number();
    int64_t outer = 0;

    // Contiguous tensors have rank 1, and get by without a division.
    if (layout.rank > 1) {
      const int64_t packs_in_row = ceil_div(layout.sizes[0], n);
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

  template <class T>
  __device__ Pack<T, n> read(int operand, const T* data) const {
    return load_some<n>(data + offsets_[operand], available_, layout_.strides[operand][0]);
  }

  template <class T>
  __device__ Pack<Compute<T>, n> read(int operand, const Input<T>& input) const {
    return input.data ? convert_all<Compute<T>>(read(operand, input.data)) : repeated<n>(input.number);
  }

  template <class T>
  __device__ void write(T* out, const Pack<T, n>& pack) const {
    store_some(out + offsets_[0], pack, available_, layout_.strides[0][0]);
  }

 private:
  __device__ void advance(int dim, int64_t steps) {
    for (int operand = 0; operand < 3; ++operand) {
      offsets_[operand] += steps * layout_.strides[operand][dim];
    }
  }

  const StridedLayout& layout_;
  int64_t offsets_[3] = {};
  int64_t available_;
};

/// Results in the type in which they are stored. Rounding to bfloat16 by hand takes longer than the memory
/// does; from sm_80 on, one instruction rounds two values to the same bits.
template <class T, int n>
__device__ Pack<T, n> rounded(const Pack<Compute<T>, n>& x) {
#if __CUDA_ARCH__ >= 800
  if constexpr (std::is_same_v<T, BFloat16>) {
    Pack<uint32_t, n / 2> pairs;
    for (int i = 0; i < n / 2; ++i) {
      pairs[i] = ptx::pack_bfloat16(x[2 * i], x[2 * i + 1]);
    }
    return std::bit_cast<Pack<T, n>>(pairs);
  } else
#endif
    return convert_all<T>(x);
}

template <class T>
__global__ void copy_kernel(const __grid_constant__ StridedLayout layout, T* out, const void* in,
                            DType from) {
  const Place<pack_size<T>> place(layout);
  await_previous_kernel();
  if (place.is_past_end()) return;

  with_type(from, [&]<class From>(From) {
    place.write(out, convert_all<T>(place.read(1, static_cast<const From*>(in))));
  });
}

template <class T>
__global__ void fill_kernel(const __grid_constant__ StridedLayout layout, T* out, T value) {
  const Place<pack_size<T>> place(layout);
  await_previous_kernel();
  if (place.is_past_end()) return;

  place.write(out, repeated<pack_size<T>>(value));
}

template <class T>
__global__ void unary_kernel(const __grid_constant__ StridedLayout layout, UnaryOp op, T* out, const T* in) {
  const Place<pack_size<T>> place(layout);
  await_previous_kernel();
  if (place.is_past_end()) return;

  auto x = convert_all<float>(place.read(1, in));
  with_functor(op, [&](auto function) {
#pragma unroll
    for (int i = 0; i < pack_size<T>; ++i) {
      x[i] = function(x[i]);
    }
  });
  place.write(out, rounded<T>(x));
}

template <class T>
__global__ void binary_kernel(const __grid_constant__ StridedLayout layout, BinaryOp op, T* out, Input<T> a,
                              Input<T> b) {
  const Place<pack_size<T>> place(layout);
  await_previous_kernel();
  if (place.is_past_end()) return;

  auto x = place.read(1, a);
  const auto y = place.read(2, b);
  with_functor(op, [&]<class Function>(Function function) {
    if constexpr (Function::takes_integers || !std::is_integral_v<T>) {
#pragma unroll
      for (int i = 0; i < pack_size<T>; ++i) {
        x[i] = function(x[i], y[i]);
      }
    }
  });
  place.write(out, rounded<T>(x));
}

template <class T>
__global__ void compare_kernel(const __grid_constant__ StridedLayout layout, CompareOp op, bool* out,
                               Input<T> a, Input<T> b) {
  const Place<pack_size<T>> place(layout);
  await_previous_kernel();
  if (place.is_past_end()) return;

  const auto x = place.read(1, a);
  const auto y = place.read(2, b);
  Pack<bool, pack_size<T>> holds = {};
  with_functor(op, [&](auto function) {
    for (int i = 0; i < pack_size<T>; ++i) {
      holds[i] = function(x[i], y[i]);
    }
  });
  place.write(out, holds);
}

__global__ void arange_kernel(int64_t* out, int64_t count) {
  await_previous_kernel();

  const int64_t i = thread_number();
  if (i < count) out[i] = i;
}

/// A thread for each pack of T.
template <class T>
LaunchShape shape_for(const StridedLayout& layout, const Tensor& out) {
  if (out.numel() == 0) return one_thread_each(0);
  return one_thread_each(out.numel() / layout.sizes[0] * ceil_div(layout.sizes[0], pack_size<T>));
}

}  // namespace

void Elementwise::copy(const Tensor& out, const Tensor& in) {
  const StridedLayout layout = strided_layout(out, in);
  if (try_transpose(context_, out, in, layout)) return;

  with_type(out.dtype(), [&]<class T>(T) {
    launch(context_, copy_kernel<T>, shape_for<T>(layout, out), layout, out.data<T>(), in.raw_data(),
           in.dtype());
  });
}

void Elementwise::fill(const Tensor& out, double value) {
  const StridedLayout layout = strided_layout(out);

  with_type(out.dtype(), [&]<class T>(T) {
    launch(context_, fill_kernel<T>, shape_for<T>(layout, out), layout, out.data<T>(), convert<T>(value));
  });
}

void Elementwise::unary(UnaryOp op, const Tensor& out, const Tensor& in) {
  const StridedLayout layout = strided_layout(out, in);

  with_floating_type(out.dtype(), [&]<class T>(T) {
    launch(context_, unary_kernel<T>, shape_for<T>(layout, out), layout, op, out.data<T>(), in.data<T>());
  });
}

void Elementwise::binary(BinaryOp op, const Tensor& out, Operand a, Operand b) {
  const StridedLayout layout = strided_layout(out, a, b);

  with_number_type(out.dtype(), [&]<class T>(T) {
    launch(context_, binary_kernel<T>, shape_for<T>(layout, out), layout, op, static_cast<T*>(out.raw_data()),
           Input<T>(a), Input<T>(b));
  });
}

void Elementwise::compare(CompareOp op, const Tensor& out, Operand a, Operand b) {
  const StridedLayout layout = strided_layout(out, a, b);

  with_number_type((a.is_tensor() ? a : b).tensor().dtype(), [&]<class T>(T) {
    launch(context_, compare_kernel<T>, shape_for<T>(layout, out), layout, op, out.data<bool>(), Input<T>(a),
           Input<T>(b));
  });
}

void Elementwise::arange(const Tensor& out) {
  launch(context_, arange_kernel, one_thread_each(out.numel()), out.data<int64_t>(), out.numel());
}

}  // namespace tandem::detail::cuda
