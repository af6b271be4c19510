#pragma once

#include <functional>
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

using ByteWriter = std::function<void(const void* source, int64_t bytes)>;

/// Hands over all of the file's bytes, in order.
void write_safetensors(const SafetensorsLayout& layout, const ByteWriter& write);

/// `load`, but with stand-ins for the tensors (see parts.h).
StateDict open_safetensors_state(const std::string& path);

}  // namespace tandem::detail
