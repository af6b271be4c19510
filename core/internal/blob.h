#pragma once

#include <functional>

#include <tandem/core/tensor.h>

// The two halves of `from_blob`. Whatever may throw goes between them, while the memory is still the
// caller's.
namespace tandem::detail {

/// Checks its arguments in the name of `op`. No strides mean row-major.
Tensor view_of_blob(const char* op, void* data, const Shape& shape, const Shape& strides,
                    const TensorOptions& options);

void call_when_unused(const Tensor& view, std::function<void()> give_back);

}  // namespace tandem::detail
