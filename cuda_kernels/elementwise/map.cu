// The op is an argument, and not a template parameter: all threads take the same branch, which is free beside
// the memory traffic, and a few dozen kernels do the work of hundreds.

#include <array>

#include <tandem/core/detail/place.cuh>

#include "../families.h"
#include "../launch.cuh"
#include "transpose.h"

namespace tandem::detail::cuda {
namespace {

template <class T>
__global__ void copy_kernel(const __grid_constant__ StridedLayout<2> layout, T* out, const void* in,
                            DType from) {
  const Place<pack_size<T>, 2> place(layout);
  await_previous_kernel();
  if (place.is_past_end()) return;

  with_type(from, [&]<class From>(From) {
    place.write(0, out, convert_all<T>(place.read(1, static_cast<const From*>(in))));
  });
}

template <class T>
__global__ void fill_kernel(const __grid_constant__ StridedLayout<1> layout, T* out, T value) {
  const Place<pack_size<T>, 1> place(layout);
  await_previous_kernel();
  if (place.is_past_end()) return;

  place.write(0, out, repeated<pack_size<T>>(value));
}

__global__ void arange_kernel(int64_t* out, int64_t count) {
  await_previous_kernel();

  const int64_t i = thread_number();
  if (i < count) out[i] = i;
}

/// Each input is a tensor or, where `data` is null, a number.
template <class T, int count>
struct Inputs {
  const void* data[count];
  Compute<T> numbers[count];
};

template <class Functor, class Packs, size_t... input>
__device__ auto call_on_element(const Packs& x, int i, std::index_sequence<input...>) {
  return Functor{}(x[input][i]...);
}

template <class Signature, class T>
__global__ void map_kernel(const __grid_constant__ StridedLayout<1 + Signature::inputs> layout, MapOp op,
                           void* out, Inputs<T, Signature::inputs> in) {
  constexpr int n = pack_size<T>;
  const Place<n, 1 + Signature::inputs> place(layout);
  await_previous_kernel();
  if (place.is_past_end()) return;

  Pack<Compute<T>, n> x[Signature::inputs];
#pragma unroll
  for (int i = 0; i < Signature::inputs; ++i) {
    if (i < Signature::masks) {
      x[i] = convert_all<Compute<T>>(place.read(1 + i, static_cast<const bool*>(in.data[i])));
    } else if (in.data[i]) {
      x[i] = convert_all<Compute<T>>(place.read(1 + i, static_cast<const T*>(in.data[i])));
    } else {
      x[i] = repeated<n>(in.numbers[i]);
    }
  }

  using Out = std::conditional_t<Signature::gives_bool, bool, T>;
  Pack<Compute<Out>, n> y = {};

  with_functor(op, [&]<class Functor>(Functor) {
    if constexpr (std::is_same_v<Signature, typename Functor::Base>) {
#pragma unroll
      for (int i = 0; i < n; ++i) {
        y[i] = call_on_element<Functor>(x, i, std::make_index_sequence<Signature::inputs>());
      }
    }
  });
  place.write(0, static_cast<Out*>(out), rounded<Out>(y));
}

/// A thread for each pack of T.
template <class T, size_t operands>
LaunchShape shape_for(const StridedLayout<operands>& layout) {
  return one_thread_each(Place<pack_size<T>, operands>::count(layout));
}

template <class Signature, class T>
void launch_map(const Context& context, MapOp op, std::span<const Operand> operands) {
  Inputs<T, Signature::inputs> in = {};

  for (int i = 0; i < Signature::inputs; ++i) {
    const Operand input = operands[1 + i];
    in.data[i] = input.is_tensor() ? input.tensor().raw_data() : nullptr;
    in.numbers[i] = convert<Compute<T>>(input.number());
  }

  const StridedLayout<1 + Signature::inputs> layout(operands);
  launch(context, map_kernel<Signature, T>, shape_for<T>(layout), layout, op, operands[0].tensor().raw_data(),
         in);
}

}  // namespace

void Elementwise::copy(const Tensor& out, const Tensor& in) {
  const StridedLayout<2> layout(std::array<Operand, 2>{out, in});
  if (try_transpose(context_, out, in, layout)) return;

  with_type(out.dtype(), [&]<class T>(T) {
    launch(context_, copy_kernel<T>, shape_for<T>(layout), layout, out.data<T>(), in.raw_data(), in.dtype());
  });
}

void Elementwise::fill(const Tensor& out, double value) {
  const StridedLayout<1> layout(std::array<Operand, 1>{out});

  with_type(out.dtype(), [&]<class T>(T) {
    launch(context_, fill_kernel<T>, shape_for<T>(layout), layout, out.data<T>(), convert<T>(value));
  });
}

void Elementwise::arange(const Tensor& out) {
  launch(context_, arange_kernel, one_thread_each(out.numel()), out.data<int64_t>(), out.numel());
}

void Elementwise::map(MapOp op, DType dtype, std::span<const Operand> operands) {
  with_functor(op, [&]<class Functor>(Functor) {
    with_number_type(dtype, [&]<class T>(T) {
      if constexpr (Functor::takes_integers || !std::is_integral_v<T>) {
        launch_map<typename Functor::Base, T>(context_, op, operands);
      }
    });
  });
}

void Elementwise::fused(const FusedKernel& kernel, DType dtype, std::span<const Operand> operands) {
  if (!kernel.on_gpu) {
    fail("elementwise: the tensors are on ", context_.device(),
         ", but this call was compiled for the CPU alone; move it to a .cu file, for nvcc");
  }
  kernel.on_gpu(kernel.functor, context_.device(), dtype, operands);
}

}  // namespace tandem::detail::cuda
