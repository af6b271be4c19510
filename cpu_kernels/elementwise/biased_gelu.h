#pragma once

#include <tandem/core/internal/kernels/elementwise.h>

// The methods of ElementwiseKernels with these names.
namespace tandem::detail::cpu {

void biased_gelu(const Tensor& out, const BiasedGelu& gelu);
void biased_gelu_backward(const Tensor& grad_input, const Tensor& grad_bias, const BiasedGelu& gelu,
                          const Tensor& grad);

}  // namespace tandem::detail::cpu
