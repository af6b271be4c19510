#pragma once

#include <string>

#include <tandem/core/tensor.h>

namespace tandem::data {

/// Reads a NumPy .npy file, plain or in gzip, into a CPU tensor. float16 and float64 become float32; int8,
/// int16 and uint16 become int32; uint32 and uint64 become int64. A value that would not fit is an error.
Tensor read_npy(const std::string& path);

}  // namespace tandem::data
