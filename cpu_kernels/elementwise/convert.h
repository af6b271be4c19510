#pragma once

#include <cstdint>

#include <tandem/core/dtype.h>

namespace tandem::detail::cpu {

/// Copies `count` elements from one dtype to another. Strides are in elements, and `in_stride` may be 0.
using Converter = void (*)(void* out, int64_t out_stride, const void* in, int64_t in_stride, int64_t count);

Converter converter(DType to, DType from);

}  // namespace tandem::detail::cpu
