#pragma once

#include "../context.h"
#include "problem.h"

// Our kernels. Each computes a whole Problem, epilogue included, in one launch.
namespace tandem::detail::cuda::gemm {

bool direct_accepts(const Problem& problem);
void multiply_directly(const Context& context, const Problem& problem);

/// Takes every problem.
void multiply_on_cuda_cores(const Context& context, const Problem& problem);

bool tensor_cores_accept(const Context& context, const Problem& problem);
void multiply_on_tensor_cores(const Context& context, const Problem& problem);

bool hopper_accepts(const Context& context, const Problem& problem);
void multiply_on_hopper(const Context& context, const Problem& problem);

/// Only the bias, ReLU and mask, on sums that are in the output already.
void finish_in_place(const Context& context, const Problem& problem);

}  // namespace tandem::detail::cuda::gemm
