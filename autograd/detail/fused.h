#pragma once

#include <utility>

#include <tandem/autograd/detail/dual.h>
#include <tandem/autograd/record.h>
#include <tandem/core/detail/strided.h>

#ifdef __CUDACC__
#include <tandem/core/detail/launch.h>
#include <tandem/core/detail/place.cuh>
#endif

// The kernels of `elementwise`, which the user's compiler makes from the user's functor.
namespace tandem::detail {

Tensor fused_forward(const FusedKernel& kernel, std::span<const Operand> inputs);
void fused_backward(const FusedKernel& kernel, std::span<const autograd::Saved> inputs,
                    autograd::Backward& pass);

/// One element's way through a functor. Its operands are [y, x...] forward, and [dx..., x..., dy] backward.
template <int inputs, bool is_backward>
struct FusedPass {
  static constexpr int outputs = is_backward ? inputs : 1;
  static constexpr int operands = outputs + inputs + is_backward;

  using Number = Dual<is_backward ? inputs : 0>;

  /// `values[operand][lane]` holds the operands of several elements.
  template <class Values>
  TANDEM_HOST_DEVICE static Number input(const Values& values, int lane, int index) {
    Number x = values[outputs + index][lane];
    if constexpr (is_backward) x.slopes[index] = 1;
    return x;
  }

  template <class Values>
  TANDEM_HOST_DEVICE static void finish(Values& values, int lane, Number y) {
    TANDEM_UNROLL
    for (int i = 0; i < outputs; ++i) {
      values[i][lane] = is_backward ? values[operands - 1][lane] * y.slopes[i] : y.value;
    }
  }
};

/// A ragged end is a whole block too, so that an element's result does not depend on where it lies. It is
/// padded with a real element, since a functor that loops may never end on zeros.
template <class Functor, class Pass, size_t... input>
[[gnu::flatten]] void fused_loop(const void* functor, void* const* operands, int64_t count) {
  constexpr int block = 64;
  const Functor function = *static_cast<const Functor*>(functor);
  float values[Pass::operands][block];

  for (int64_t first = 0; first < count; first += block) {
    const auto copy = [&](float* to, const float* from) {
      count - first >= block ? __builtin_memcpy(to, from, block * sizeof(float))
                             : __builtin_memcpy(to, from, (count - first) * sizeof(float));
    };

    for (int i = Pass::outputs; i < Pass::operands; ++i) {
      copy(values[i], static_cast<const float*>(operands[i]) + first);
      for (int64_t lane = count - first; lane < block; ++lane) {
        values[i][lane] = values[i][0];
      }
    }
    for (int lane = 0; lane < block; ++lane) {
      Pass::finish(values, lane, function(Pass::input(values, lane, input)...));
    }
    for (int i = 0; i < Pass::outputs; ++i) {
      copy(static_cast<float*>(operands[i]) + first, values[i]);
    }
  }
}

#ifdef __CUDACC__

template <class T, int operands>
struct FusedPointers {
  T* of[operands];  ///< Null for an output that is not wanted.
};

template <class Functor, class Pass, class T, size_t... input>
__global__ void fused_kernel(const __grid_constant__ StridedLayout<Pass::operands> layout,
                             const Functor function, FusedPointers<T, Pass::operands> data) {
  constexpr int n = cuda::pack_size<T>;
  const cuda::Place<n, Pass::operands> place(layout);
  if (place.is_past_end()) return;

  cuda::Pack<float, n> values[Pass::operands] = {};
#pragma unroll
  for (int i = Pass::outputs; i < Pass::operands; ++i) {
    values[i] = cuda::convert_all<float>(place.read(i, data.of[i]));
  }
#pragma unroll
  for (int lane = 0; lane < n; ++lane) {
    if (place.holds(lane)) Pass::finish(values, lane, function(Pass::input(values, lane, input)...));
  }
#pragma unroll
  for (int i = 0; i < Pass::outputs; ++i) {
    if (data.of[i]) place.write(i, data.of[i], cuda::rounded<T>(values[i]));
  }
}

template <class Functor, class Pass, size_t... input>
void launch_fused(const void* functor, Device device, DType dtype, std::span<const Operand> operands) {
  constexpr unsigned threads = 256;
  const StridedLayout<Pass::operands> layout(operands);

  with_floating_type(dtype, [&]<class T>(T) {
    FusedPointers<T, Pass::operands> data;
    for (int i = 0; i < Pass::operands; ++i) {
      data.of[i] = operands[i].is_tensor() ? operands[i].tensor().data<T>(Caller::library) : nullptr;
    }

    const unsigned blocks =
        (cuda::Place<cuda::pack_size<T>, Pass::operands>::count(layout) + threads - 1) / threads;
    KernelLaunch{
        "elementwise", {blocks, threads}, static_cast<cudaStream_t>(stream_of("elementwise", device))}
        .queue(fused_kernel<Functor, Pass, T, input...>, layout, *static_cast<const Functor*>(functor), data);
  });
}

#endif

/// `for_gpus` tells apart what nvcc and the host's compiler make of one functor, or the linker would keep
/// either.
template <bool for_gpus, bool is_backward, class Functor, size_t... input>
FusedKernel fused_kernel_of(const Functor& functor, std::index_sequence<input...>) {
  using Pass = FusedPass<sizeof...(input), is_backward>;
  FusedKernel kernel = {&functor, Pass::outputs, fused_loop<Functor, Pass, input...>, nullptr};

#ifdef __CUDACC__
  kernel.on_gpu = launch_fused<Functor, Pass, input...>;
#endif
  return kernel;
}

#ifdef __CUDACC__
#define TANDEM_FOR_GPUS true
#else
#define TANDEM_FOR_GPUS false
#endif

}  // namespace tandem::detail
