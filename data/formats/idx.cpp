#include <algorithm>
#include <array>

#include <arpa/inet.h>

#include <tandem/core/internal/fail.h>
#include <tandem/data/formats/formats.h>
#include <tandem/data/internal/unicode.h>

namespace tandem::detail {
namespace {

StoredType stored_type(uint8_t code, const std::string& path) {
  using enum StoredType::Kind;

  switch (code) {
    case 0x08: return {unsigned_integer, 1, true};
    case 0x09: return {signed_integer, 1, true};
    case 0x0B: return {signed_integer, 2, true};
    case 0x0C: return {signed_integer, 4, true};
    case 0x0D: return {floating, 4, true};
    case 0x0E: return {floating, 8, true};
    default: fail(path, ": it is not an IDX file: its byte 2 is 0x", hexadecimal(code), ", which is no type");
  }
}

/// Two zeros, the type and the number of dimensions, and then each one's size in four big-endian bytes.
StoredArray read_header(const FileContents& file) {
  constexpr int most_dimensions = 64;

  const std::string& path = file.path();
  const int64_t file_bytes = file.size();
  ContentsReader reader(file);

  std::array<uint8_t, 4> opening = {};
  if (file_bytes < std::ssize(opening)) fail(path, ": it is cut off after ", file_bytes, " bytes");

  reader.read(opening.data(), opening.size(), 0);
  if (opening[0] != 0 || opening[1] != 0)
    fail(path, ": it is not an IDX file, which starts with two zero bytes");

  const int dimensions = opening[3];
  StoredArray array = {.offset = 4 + 4 * dimensions, .type = stored_type(opening[2], path), .shape = {}};

  if (dimensions == 0) fail(path, ": it holds a single number, but a dataset needs rows");
  if (dimensions > most_dimensions)
    fail(path, ": it has ", dimensions, " dimensions; the limit is ", most_dimensions);
  if (file_bytes < array.offset)
    fail(path, ": it is cut off after ", file_bytes, " bytes, within its header");

  std::array<uint32_t, most_dimensions> sizes = {};
  reader.read(sizes.data(), 4 * dimensions, 4);
  for (int i = 0; i < dimensions; ++i) {
    array.shape.push_back(ntohl(sizes[i]));
  }

  if (std::ranges::count(array.shape, 0) > 0) {
    fail(path, ": it holds no numbers, since its shape is ", array.shape);
  }
  check_fills_file(array, file_bytes, path);
  return array;
}

}  // namespace

RowFile open_idx(const std::string& path, const OpenContext& context) {
  const FileContents file(path, context.scratch);
  return array_rows(file, read_header(file));
}

}  // namespace tandem::detail
