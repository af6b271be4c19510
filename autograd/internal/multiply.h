#pragma once

#include <tandem/core/internal/kernels/gemm.h>

namespace tandem::detail {

/// One GEMM at the current `precision()`, without autograd or checks. The factors may have any strides.
void multiply(Gemm product);

}  // namespace tandem::detail
