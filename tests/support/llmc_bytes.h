#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tandem::test {

/// The file that llm.c would write: with ids of 2 bytes for GPT-2, and of 4 for Llama 3.
inline std::string llmc_bytes(const std::vector<int64_t>& ids, int id_bytes = 2) {
  const int32_t header[256] = {id_bytes == 2 ? 20240520 : 20240801, id_bytes == 2 ? 1 : 7,
                               static_cast<int32_t>(ids.size())};
  std::string bytes(reinterpret_cast<const char*>(header), sizeof header);

  for (const int64_t& id : ids) {
    bytes.append(reinterpret_cast<const char*>(&id), id_bytes);
  }
  return bytes;
}

}  // namespace tandem::test
