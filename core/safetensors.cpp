#include <algorithm>
#include <tuple>

#include <nlohmann/json.hpp>

#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/parts.h>
#include <tandem/core/internal/safetensors_header.h>
#include <tandem/core/internal/safetensors_index.h>
#include <tandem/core/internal/safetensors_layout.h>
#include <tandem/core/internal/state_check.h>
#include <tandem/core/internal/tensor_impl.h>
#include <tandem/core/safetensors.h>

namespace tandem {

using namespace detail;

namespace {

using Json = nlohmann::json;
using Header = SafetensorsHeader;

/// Each tensor once, the widest dtypes first so that all stay aligned. The other names go into `metadata`.
NamedTensors tensors_to_store(const StateDict& state, std::map<std::string, std::string>& metadata) {
  NamedTensors stored;
  std::map<std::tuple<const void*, DType, Shape, Shape>, std::string> first_names;

  for (const auto& [name, tensor] : state.tensors) {
    if (name == Header::metadata_key) fail("save: the name '", Header::metadata_key, "' is reserved");
    if (!tensor.defined()) fail("save: the tensor '", name, "' is undefined");

    const auto [first, is_new] =
        first_names.try_emplace({tensor.impl().data, tensor.dtype(), tensor.shape(), tensor.strides()}, name);

    if (is_new || tensor.numel() == 0) {
      stored.push_back({name, tensor});
    } else {
      metadata[text(Header::alias_prefix, name)] = first->second;
    }
  }

  std::stable_sort(stored.begin(), stored.end(), [](const NamedTensor& a, const NamedTensor& b) {
    return size_of(a.tensor.dtype()) > size_of(b.tensor.dtype());
  });
  return stored;
}

std::string header_for(const NamedTensors& stored, const std::map<std::string, std::string>& metadata) {
  Json header = Json::object();
  if (!metadata.empty()) header[Header::metadata_key] = metadata;

  int64_t offset = 0;
  for (const auto& [name, tensor] : stored) {
    header[name] = {{"dtype", safetensors_name(tensor.dtype())},
                    {"shape", std::vector<int64_t>(tensor.shape().begin(), tensor.shape().end())},
                    {"data_offsets", {offset, offset + tensor.nbytes()}}};
    offset += tensor.nbytes();
  }

  try {
    std::string json = header.dump();
    return json.append(-json.size() % 8, ' ');
  } catch (const Json::exception& error) {
    fail("save: names and metadata must be UTF-8: ", error.what());
  }
}

}  // namespace

SafetensorsLayout detail::lay_out_safetensors(const StateDict& state) {
  std::map<std::string, std::string> metadata = state.metadata;
  for (const auto& [key, value] : metadata) {
    if (key.starts_with(Header::alias_prefix)) fail("save: the metadata key '", key, "' is reserved");
  }

  NamedTensors stored = tensors_to_store(state, metadata);
  const std::string header = header_for(stored, metadata);
  const uint64_t length = header.size();
  if (length > Header::longest)
    fail("save: the header takes ", length, " bytes, but the format allows ", Header::longest);

  return {std::string(reinterpret_cast<const char*>(&length), sizeof length) + header, std::move(stored)};
}

void detail::write_safetensors(const SafetensorsLayout& layout, const ByteWriter& write) {
  write(layout.start.data(), std::ssize(layout.start));

  for (const NamedTensor& stored : layout.stored) {
    for_each_chunk(stored.tensor, [&](const Tensor& chunk) { write(chunk.raw_data(), chunk.nbytes()); });
  }
}

StateDict detail::open_safetensors_state(const std::string& path) {
  auto file = std::make_shared<const InputFile>(path);
  const auto open = [file] { return file; };

  const Header header = read_safetensors_header(*file);
  StateDict state = {.metadata = header.metadata};

  for (const auto& [name, stored] : header.tensors) {
    const StoredTensor::Part all = {open, stored.offset, checked_numel(path.c_str(), stored.shape)};
    state.tensors[name] = stand_in_for({stored.shape, stored.type, {all}});
  }
  for (const auto& [name, stored_as] : header.aliases) {
    state.tensors[name] = state.at(stored_as);
  }
  return state;
}

void save(const StateDict& state, const std::string& path) {
  for (const auto& entry : state.tensors) {
    if (const std::optional<StateDict::Rows> rows = rows_in(state, entry.first)) {
      fail("save: '", entry.first, "' is only ", rows_text(*rows), " of a sharded table; call ",
           "dist::save(group, state, path) on all its ranks");
    }
  }

  const SafetensorsLayout layout = lay_out_safetensors(state);
  AtomicFile file(path);
  write_safetensors(layout, std::bind_front(&AtomicFile::write, &file));
  file.commit();
}

StateDict detail::open_state(const std::string& path) {
  return path.ends_with(".index.json") ? open_indexed_state(path) : open_safetensors_state(path);
}

StateDict load(const std::string& path) {
  return with_values(open_state(path));
}

}  // namespace tandem
