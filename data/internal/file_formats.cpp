#include <tandem/data/formats/formats.h>
#include <tandem/data/internal/file_names.h>

namespace tandem::detail {
namespace {

/// Such as "train-images-idx3-ubyte.gz", "t10k-labels.idx1-ubyte" or "rows.idx".
bool is_idx(std::string_view name) {
  name = without_gz(name);
  if (name.ends_with("-ubyte") || name.ends_with(".idx")) return true;

  const size_t idx = name.rfind("idx");
  if (idx == std::string_view::npos) return false;

  const std::string_view rest = name.substr(idx + 3);
  const bool has_rank = rest.find_first_of("123456789") == 0;
  return has_rank && rest.find('.') == std::string_view::npos;
}

/// llm.c's first byte is none of CIFAR-10's labels.
RowFile open_bin(const std::string& path, const OpenContext& context) {
  return is_from_llmc(path) ? open_llmc(path, context) : open_cifar10(path, context);
}

}  // namespace

std::span<const FileFormat> file_formats() {
  static constexpr FileFormat formats[] = {
      {".npy", [](std::string_view name) { return without_gz(name).ends_with(".npy"); }, open_npy},
      {".safetensors", [](std::string_view name) { return name.ends_with(".safetensors"); },
       open_safetensors},
      {".csv", [](std::string_view name) { return without_gz(name).ends_with(".csv"); }, open_csv},
      {".tsv", [](std::string_view name) { return without_gz(name).ends_with(".tsv"); }, open_csv},
      {"IDX (.idx or -ubyte)", is_idx, open_idx},
      {"llm.c's or CIFAR-10's .bin", [](std::string_view name) { return name.ends_with(".bin"); }, open_bin},
  };
  return formats;
}

const FileFormat* format_of(std::string_view file_name) {
  for (const FileFormat& format : file_formats()) {
    if (format.matches(file_name)) return &format;
  }
  return nullptr;
}

}  // namespace tandem::detail
