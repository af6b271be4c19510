#pragma once

#include <cstddef>
#include <span>

#include <tandem/distributed/group.h>

namespace tandem::detail {

/// Combines `count` elements of two or more sources, in their order. `result` may be one of them.
/// bfloat16 is summed as float and rounded once. The sum of booleans is their "or".
void reduce(std::byte* result, std::span<const std::byte* const> sources, size_t count, DType dtype,
            dist::ReduceOp op);

}  // namespace tandem::detail
