#pragma once

#include <string>

#include <tandem/core/state.h>

namespace tandem::detail {

/// The file of each tensor, as an index has it.
std::map<std::string, std::string> read_weight_map(const std::string& path);

/// Stand-ins for the tensors of all files that an index names, as in Hugging Face's
/// `model.safetensors.index.json`.
StateDict open_indexed_state(const std::string& path);

/// That, or `open_safetensors_state`, as the file's name says.
StateDict open_state(const std::string& path);

}  // namespace tandem::detail
