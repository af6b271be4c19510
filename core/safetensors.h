#pragma once

#include <string>

#include <tandem/core/state.h>

namespace tandem {

/// Writes a safetensors file. A crash or a full disk leaves any earlier file of that name whole. A tensor
/// that has several names is stored once. A state with a sharded table needs `dist::save`.
void save(const StateDict& state, const std::string& path);

/// Reads a safetensors file into CPU tensors. F16 and F64 become float32, and other integers int32 or int64.
/// A path that ends in `.index.json` stands for all the files that this index names.
StateDict load(const std::string& path);

}  // namespace tandem
