#pragma once

#include <string>

#include <tandem/core/state.h>

namespace tandem::detail {

/// Stand-ins for the tensors of all files that an index names, as in Hugging Face's
/// `model.safetensors.index.json`.
StateDict open_indexed_state(const std::string& path);

}  // namespace tandem::detail
