#pragma once

#include <tandem/core/settings.h>

#include "../context.h"
#include "problem.h"

// Which code takes a product. It depends on the problem and the GPU alone, never on a timing, so runs repeat.
namespace tandem::detail::cuda::gemm {

/// Whether cuBLASLt should be asked first. It may be missing, or have no algorithm for the problem.
bool prefers_library(const Context& context, const Problem& problem, ProductKernel wish);

using Kernel = void (*)(const Context&, const Problem&);

/// The wished-for one of our kernels if it can do the problem, and otherwise the best.
Kernel choose_kernel(const Context& context, const Problem& problem, ProductKernel wish);

}  // namespace tandem::detail::cuda::gemm
