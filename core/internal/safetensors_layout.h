#pragma once

#include <string>

#include <tandem/core/internal/file.h>
#include <tandem/core/state.h>

namespace tandem::detail {

/// What a state's safetensors file consists of.
struct SafetensorsLayout {
  std::string start;    ///< The header, after its length.
  NamedTensors stored;  ///< The tensors whose bytes follow, in this order.
};

/// Reads no tensor's values.
SafetensorsLayout lay_out_safetensors(const StateDict& state);

/// Leaves the file to be committed.
void write_safetensors(AtomicFile& file, const SafetensorsLayout& layout);

/// `load`, but with stand-ins for the tensors (see parts.h).
StateDict open_safetensors_state(const std::string& path);

}  // namespace tandem::detail
