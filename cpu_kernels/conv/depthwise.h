#pragma once

#include <tandem/core/internal/kernels/conv.h>

namespace tandem::detail::cpu {

/// In float32, where each group is one channel and one filter.
void convolve_depthwise(const Convolution& convolution);

}  // namespace tandem::detail::cpu
