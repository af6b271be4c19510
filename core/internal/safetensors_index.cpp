#include <filesystem>

#include <nlohmann/json.hpp>

#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/safetensors_header.h>
#include <tandem/core/internal/safetensors_index.h>
#include <tandem/core/internal/safetensors_layout.h>

namespace tandem::detail {

std::map<std::string, std::string> read_weight_map(const std::string& path) {
  const InputFile file(path);
  if (file.size() > static_cast<int64_t>(SafetensorsHeader::longest))
    fail(path, ": an index may have ", SafetensorsHeader::longest, " bytes, but this has ", file.size());

  std::string json(file.size(), '\0');
  file.read(json.data(), file.size(), 0);

  try {
    return nlohmann::json::parse(json).at("weight_map");
  } catch (const nlohmann::json::exception& error) {
    fail(path,
         ": not an index, which is JSON in UTF-8 with a \"weight_map\" from names to files: ", error.what());
  }
}

StateDict open_indexed_state(const std::string& path) {
  const std::map<std::string, std::string> file_of = read_weight_map(path);
  std::map<std::string, StateDict> shards;
  StateDict state;

  for (const auto& [name, file] : file_of) {
    if (file.find('/') != std::string::npos || !file.ends_with(".safetensors"))
      fail(path, ": '", name, "' is said to be in '", file,
           "', which is not the name of a .safetensors file beside the index");

    const auto [shard, is_new] = shards.try_emplace(file);
    if (is_new) shard->second = open_safetensors_state(std::filesystem::path(path).replace_filename(file));

    if (!shard->second.tensors.contains(name))
      fail(path, ": '", name, "' is said to be in ", file, ", but is not");
    state.tensors[name] = shard->second.at(name);
  }

  for (auto& [file, shard] : shards) {
    state.metadata.merge(shard.metadata);

    for (const auto& entry : shard.tensors) {
      if (!file_of.contains(entry.first)) fail(path, ": the index leaves out '", entry.first, "' of ", file);
    }
  }
  return state;
}

}  // namespace tandem::detail
