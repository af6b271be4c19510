#pragma once

#include <array>
#include <concepts>

#include <tandem/autograd/detail/fused.h>

namespace tandem {

/// Your own fused op: `functor` on each element of floating tensors, which broadcast. It is one kernel, and
/// so is its backward, which is made for it and saves only the inputs.
///
///   struct SwiGlu {
///     template <class T>
///     TANDEM_HOST_DEVICE T operator()(T gate, T up) const { return gate / (1 + exp(-gate)) * up; }
///   };
///   Tensor hidden = elementwise(SwiGlu{}, gate, up);
///
/// T acts as a float, with arithmetic, comparisons, and these functions, called without `std::`: abs, relu,
/// exp, log, log1p, sqrt, pow, sin, cos, tanh, sigmoid, erf, maximum and minimum.
///
/// A call that nvcc compiles runs on any device, and any other on the CPU alone.
template <bool for_gpus = TANDEM_FOR_GPUS, class Functor, std::derived_from<Tensor>... Tensors>
Tensor elementwise(const Functor& functor, const Tensors&... tensors) {
  static_assert(sizeof...(Tensors) >= 1 && 2 * sizeof...(Tensors) < detail::FusedKernel::max_operands,
                "elementwise takes 1 to 16 tensors");
  static_assert(
      std::is_trivially_copy_assignable_v<Functor> && std::is_trivially_copyable_v<Functor>,
      "a functor is kept for backward: make it a struct of plain fields, with no references or captures");

  using Indices = std::index_sequence_for<Tensors...>;
  const Operand inputs[] = {tensors...};
  const Tensor result =
      detail::fused_forward(detail::fused_kernel_of<for_gpus, false>(functor, Indices()), inputs);

  const std::array<autograd::Saved, sizeof...(Tensors)> saved = {autograd::Saved(tensors)...};
  return autograd::record("elementwise", result, inputs, [functor, saved](autograd::Backward& pass) {
    detail::fused_backward(detail::fused_kernel_of<for_gpus, true>(functor, Indices()), saved, pass);
  });
}

}  // namespace tandem

// nvcc only warns of a helper that lacks the mark, and its kernel computes garbage. So a program's first use
// of the mark makes that an error.
#ifdef __CUDACC__
#undef TANDEM_HOST_DEVICE
#define TANDEM_HOST_DEVICE _Pragma("nv_diag_error 20011, 20014") __host__ __device__ __forceinline__
#endif
