#pragma once

#include <memory>

#include <tandem/core/internal/kernels/gemm.h>

#include "../context.h"

namespace tandem::detail::cuda {

std::unique_ptr<GemmKernels> make_gemm_kernels(const Context& context);

}  // namespace tandem::detail::cuda
