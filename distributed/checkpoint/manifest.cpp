#include <algorithm>
#include <set>

#include <nlohmann/json.hpp>
#include <zlib.h>

#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/file.h>
#include <tandem/distributed/checkpoint/manifest.h>

namespace tandem::detail {
namespace {

using Json = nlohmann::json;

constexpr char format_name[] = "tandem checkpoint";
constexpr int64_t longest_manifest = 1 << 30;

constexpr std::pair<DType, std::string_view> dtype_names[] = {
    {DType::float32, "F32"}, {DType::bfloat16, "BF16"}, {DType::int64, "I64"},
    {DType::int32, "I32"},   {DType::uint8, "U8"},      {DType::boolean, "BOOL"},
};

uint32_t add_to_crc(uint32_t crc, std::string_view bytes) {
  return crc32_z(crc, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

/// The manifest's last member is the checksum of all bytes before that member's name.
constexpr std::string_view own_crc_key = "\"manifest_crc32\"";

std::string ending_for(std::string_view start) {
  return text(own_crc_key, ": ", add_to_crc(0, start), "\n}\n");
}

Json json_of(const SavedTensor& tensor) {
  Json json = {{"shape", std::vector<int64_t>(tensor.shape.begin(), tensor.shape.end())},
               {"files", tensor.files}};
  for (const auto& [dtype, name] : dtype_names) {
    if (dtype == tensor.dtype) json["dtype"] = name;
  }

  if (!tensor.ranks.empty()) {
    json["ranks"] = tensor.ranks;
    json["ranks_file"] = tensor.ranks_file;
  }
  if (tensor.is_interleaved) json["interleaved"] = true;
  if (tensor.stored_as) json["stored_as"] = *tensor.stored_as;
  return json;
}

Json json_of(const SavedItem& item) {
  Json json = {{"metadata", item.metadata}, {"tensors", Json::object()}};
  for (const auto& [name, tensor] : item.tensors) {
    json["tensors"][name] = json_of(tensor);
  }
  return json;
}

int64_t count_in(const Json& json, int64_t limit = INT64_MAX) {
  if (!json.is_number_unsigned() || json.get<uint64_t>() > static_cast<uint64_t>(limit)) {
    fail("it has ", json.is_primitive() ? json.dump() : json.type_name(), " in place of a count");
  }
  return json;
}

const Json::object_t& members_of(const Json& json, const char* key) {
  return json.at(key).get_ref<const Json::object_t&>();
}

const Json::array_t& elements_of(const Json& json, const char* key) {
  return json.at(key).get_ref<const Json::array_t&>();
}

DType dtype_named(const std::string& wanted) {
  for (const auto& [dtype, name] : dtype_names) {
    if (name == wanted) return dtype;
  }
  fail("it has the unknown dtype '", wanted, "'");
}

SavedTensor tensor_in(const Json& json, const Manifest& manifest) {
  const auto listed_file = [&](const std::string& file) {
    if (!manifest.files.contains(file)) fail("it refers to ", file, ", which is not among its files");
    return file;
  };

  SavedTensor tensor = {.dtype = dtype_named(json.at("dtype"))};
  for (const Json& size : elements_of(json, "shape")) {
    tensor.shape.push_back(count_in(size));
  }

  std::set<std::string> distinct;
  for (const Json& file : elements_of(json, "files")) {
    const std::string& path = tensor.files.emplace_back(listed_file(file));
    if (!distinct.insert(path).second) fail("it has a tensor that is in ", path, " twice");
  }
  if (tensor.files.empty()) fail("it has a tensor that is in no file");

  if (json.contains("ranks")) {
    for (const Json& rank : elements_of(json, "ranks")) {
      tensor.ranks.push_back(count_in(rank, manifest.ranks - 1));
    }
    tensor.ranks_file = listed_file(json.at("ranks_file"));
  }

  if (json.contains("stored_as")) tensor.stored_as = json.at("stored_as").get<std::string>();
  tensor.is_interleaved = json.value("interleaved", false);
  if (tensor.is_interleaved && tensor.shape.empty()) fail("it has a scalar whose rows are interleaved");
  return tensor;
}

Manifest manifest_in(const Json& json) {
  Manifest manifest = {.step = count_in(json.at("step")),
                       .ranks = static_cast<int>(count_in(json.at("ranks"), INT32_MAX))};
  if (manifest.ranks == 0) fail("it has no ranks");

  for (const auto& [path, file] : members_of(json, "files")) {
    if (path.starts_with('/') || path.find("..") != std::string::npos) {
      fail("its file ", path, " is outside the checkpoint");
    }
    manifest.files[path] = {count_in(file.at("bytes")),
                            static_cast<uint32_t>(count_in(file.at("crc32"), UINT32_MAX))};
  }

  for (const auto& [item_name, description] : members_of(json, "items")) {
    SavedItem& item = manifest.items[item_name];
    description.at("metadata").get_to(item.metadata);

    for (const auto& [name, tensor] : members_of(description, "tensors")) {
      item.tensors[name] = tensor_in(tensor, manifest);
    }
  }

  if (json.contains("fingerprints")) json.at("fingerprints").get_to(manifest.fingerprints);
  return manifest;
}

Manifest parse_manifest(const std::string& checkpoint, std::string_view bytes) {
  const Json json = Json::parse(bytes, nullptr, /*allow_exceptions=*/false);
  if (!json.is_object()) fail("it is not a JSON object");
  if (json.at("format") != format_name) fail("it is not a checkpoint's manifest");

  // The version comes first, since a later one may have other checksums.
  const int64_t version = count_in(json.at("version"));
  if (version > checkpoint_version) {
    throw NewerFormat(text(checkpoint, " has format version ", version, ", but this release of Tandem reads ",
                           "only up to version ", checkpoint_version, "; use a newer one"));
  }
  if (version == 0) fail("there is no version 0");

  const std::string_view start = bytes.substr(0, bytes.rfind(own_crc_key));
  if (count_in(json.at("manifest_crc32")) != add_to_crc(0, start)) fail("it does not match its checksum");

  return manifest_in(json);
}

int version_for(const Manifest& manifest) {
  for (const auto& [item_name, item] : manifest.items) {
    for (const auto& [name, tensor] : item.tensors) {
      if (tensor.is_interleaved || tensor.stored_as) return 2;
    }
  }
  return 1;
}

SavedFile measure(const InputFile& file, int64_t begin, int64_t end) {
  SavedFile measured;
  std::string piece;

  for (int64_t offset = begin; offset < end; offset += std::ssize(piece)) {
    piece.resize(std::min<int64_t>(end - offset, 64 << 10));
    file.read(piece.data(), std::ssize(piece), offset);
    measured.append(piece.data(), std::ssize(piece));
  }
  return measured;
}

}  // namespace

void SavedFile::append(const void* source, int64_t count) {
  bytes += count;
  crc32 = add_to_crc(crc32, {static_cast<const char*>(source), static_cast<size_t>(count)});
}

Manifest read_manifest(const std::string& checkpoint) {
  const InputFile file(text(checkpoint, "/", manifest_name));
  if (file.size() > longest_manifest) fail(file.path(), " is damaged: it has ", file.size(), " bytes");

  std::string bytes(file.size(), '\0');
  file.read(bytes.data(), file.size(), 0);

  try {
    return parse_manifest(checkpoint, bytes);
  } catch (const NewerFormat&) {
    throw;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    fail(file.path(), " is damaged: ", error.what());
  }
}

void write_manifest(const std::string& checkpoint, const Manifest& manifest) {
  Json json = {{"format", format_name},   {"version", version_for(manifest)}, {"step", manifest.step},
               {"ranks", manifest.ranks}, {"files", Json::object()},          {"items", Json::object()}};

  for (const auto& [path, file] : manifest.files) {
    json["files"][path] = {{"bytes", file.bytes}, {"crc32", file.crc32}};
  }
  for (const auto& [name, item] : manifest.items) {
    json["items"][name] = json_of(item);
  }
  if (!manifest.fingerprints.empty()) json["fingerprints"] = manifest.fingerprints;

  std::string bytes = json.dump(1);
  bytes.replace(bytes.rfind('\n'), std::string::npos, ",\n ");
  bytes += ending_for(bytes);

  AtomicFile file(text(checkpoint, "/", manifest_name));
  file.write(bytes.data(), std::ssize(bytes));
  file.commit();
}

SavedFile measure_file(const std::string& path) {
  const InputFile file(path);
  return measure(file, 0, file.size());
}

SavedFile measure_part(const std::string& checkpoint, const Manifest& manifest, const std::string& file,
                       int64_t index, int64_t parts) {
  const InputFile input(text(checkpoint, "/", file));
  const int64_t bytes = manifest.files.at(file).bytes;
  if (input.size() != bytes) fail(input.path(), " is damaged: it has ", input.size(), " bytes, not ", bytes);

  return measure(input, bytes * index / parts, bytes * (index + 1) / parts);
}

std::string damage_in(const std::string& checkpoint, const Manifest& manifest, const std::string& file,
                      std::span<const SavedFile> parts) {
  uLong crc = 0;
  for (const SavedFile& part : parts) {
    crc = crc32_combine(crc, part.crc32, part.bytes);
  }

  if (crc == manifest.files.at(file).crc32) return "";
  return text(checkpoint, "/", file, " is damaged: it does not match its checksum");
}

std::string damage_in(const std::string& checkpoint, const Manifest& manifest, const std::string& file) {
  try {
    const SavedFile all = measure_part(checkpoint, manifest, file, 0, 1);
    return damage_in(checkpoint, manifest, file, {&all, 1});
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace tandem::detail
