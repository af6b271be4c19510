#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/tensor_impl.h>
#include <tandem/distributed/checkpoint/item_reader.h>

namespace tandem::detail {
namespace {

const SafetensorsHeader::Entry& entry_in(const SafetensorsHeader& header, const std::string& path,
                                         const std::string& key) {
  const auto alias = header.aliases.find(key);
  const auto found = header.tensors.find(alias == header.aliases.end() ? key : alias->second);

  if (found == header.tensors.end()) fail(path, " lacks '", key, "', which the manifest lists");
  return found->second;
}

/// Whether `shape` is right for the part of `saved` in the file `index` of `files`.
bool is_part_of(const SavedTensor& saved, const Shape& shape, int64_t index, int64_t files) {
  if (files == 1) return shape == saved.shape;
  if (!saved.is_interleaved) return shape.size() == 1;

  Shape rows = saved.shape;
  rows[0] = rows[0] / files + (index < rows[0] % files ? 1 : 0);
  return shape == rows;
}

}  // namespace

Tensor ItemReader::whole(const std::string& name, const SavedTensor& saved) {
  return stand_in(saved.stored_as.value_or(name), saved, saved.files);
}

Tensor ItemReader::of_rank(const std::string& name, const SavedTensor& saved, int rank) {
  return stand_in(text(rank, "/", name), saved, {saved.ranks_file});
}

Tensor ItemReader::stand_in(const std::string& key, const SavedTensor& saved,
                            const std::vector<std::string>& files) {
  const bool is_interleaved = saved.is_interleaved && files.size() > 1;
  std::string identity = text(saved.dtype, saved.shape, is_interleaved);

  std::vector<StoredTensor::Part> parts;
  std::optional<StoredType> type;
  int64_t elements = 0;

  for (const std::string& name : files) {
    const auto& [path, open, header] = known(name);
    const SafetensorsHeader::Entry& entry = entry_in(header, path, key);

    if (!type) type = entry.type;
    if (entry.type.dtype() != saved.dtype || entry.type.kind != type->kind ||
        entry.type.bytes != type->bytes ||
        !is_part_of(saved, entry.shape, std::ssize(parts), std::ssize(files))) {
      fail("'", key, "' in ", path, " is ", to_string(entry.type), " ", entry.shape,
           ", but the manifest says ", saved.dtype, " ", saved.shape);
    }

    parts.push_back({open, entry.offset, checked_numel(checkpoint_.c_str(), entry.shape)});
    elements += parts.back().elements;
    identity += text("\n", name, " ", entry.offset);
  }

  if (!type || elements != checked_numel(checkpoint_.c_str(), saved.shape)) {
    fail("the slices of '", key, "' in ", checkpoint_, " have ", elements, " elements, but its shape is ",
         saved.shape);
  }

  Tensor& tensor = stand_ins_[identity];
  if (!tensor.defined()) tensor = stand_in_for({saved.shape, *type, std::move(parts), is_interleaved});
  return tensor;
}

const ItemReader::KnownFile& ItemReader::known(const std::string& file) {
  if (files_.contains(file)) return files_.at(file);

  auto input = std::make_shared<const InputFile>(text(checkpoint_, "/", file));
  KnownFile added = {input->path(), [input] { return input; }, read_safetensors_header(*input)};

  // An open file outlasts its deletion. But many ranks write more files than a process may have open.
  constexpr size_t most_kept_open = 64;
  if (files_.size() >= most_kept_open) {
    added.open = [path = input->path(), version = input->version()] {
      return std::make_shared<const InputFile>(path, version);
    };
  }
  return files_[file] = std::move(added);
}

std::string damage_in_headers(const std::string& checkpoint, const SavedItem& item) {
  ItemReader reader(checkpoint);

  try {
    for (const auto& [name, saved] : item.tensors) {
      reader.whole(name, saved);

      for (const int rank : saved.ranks) {
        reader.of_rank(name, saved, rank);
      }
    }
    return "";
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace tandem::detail
