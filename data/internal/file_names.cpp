#include <algorithm>
#include <cctype>
#include <cstdint>
#include <filesystem>

#include <tandem/data/internal/file_names.h>

namespace tandem::detail {

std::string lower_case_name(const std::string& path) {
  std::string name = std::filesystem::path(path).filename();
  std::transform(name.begin(), name.end(), name.begin(), [](uint8_t c) { return std::tolower(c); });
  return name;
}

std::string_view without_gz(std::string_view name) {
  return name.ends_with(".gz") ? without_extension(name) : name;
}

std::string_view extension_of(std::string_view name) {
  const size_t dot = name.rfind('.');
  return dot == std::string_view::npos ? "" : name.substr(dot + 1);
}

std::string_view without_extension(std::string_view name) {
  return name.substr(0, name.rfind('.'));
}

std::string_view unpacked_name(std::string_view name) {
  static constexpr std::string_view compressions[] = {"gz",  "gzip", "bz2", "xz", "lzma",
                                                      "zst", "zstd", "lz4", "br"};
  return std::ranges::count(compressions, extension_of(name)) > 0 ? without_extension(name) : name;
}

}  // namespace tandem::detail
