#pragma once

#include <tandem/core/detail/strided.h>

#include "../context.h"

namespace tandem::detail::cuda {

/// Queues the copy if it transposes a floating matrix, or a batch of them, and says whether it did.
bool try_transpose(const Context& context, const Tensor& out, const Tensor& in,
                   const StridedLayout<2>& layout);

}  // namespace tandem::detail::cuda
