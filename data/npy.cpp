#include <cstring>
#include <map>

#include <tandem/core/factories.h>
#include <tandem/core/internal/fail.h>
#include <tandem/data/formats/formats.h>
#include <tandem/data/internal/npy_header.h>
#include <tandem/data/internal/unicode.h>
#include <tandem/data/npy.h>

namespace tandem::data {

using namespace detail;

namespace {

struct Range {
  int64_t start;
  int64_t size;
};

/// Checks the bytes that open the file, which say where its header lies.
Range find_npy_header(ContentsReader& reader) {
  constexpr int64_t longest_opening = 12;
  constexpr int64_t longest_header = 1 << 20;

  const FileContents& file = reader.contents();
  const std::string opening = reader.bytes_at(0, longest_opening);
  if (opening.starts_with("PK")) fail(file.path(), ": it is a zip or .npz archive; unpack its .npy files");
  if (!opening.starts_with("\x93NUMPY")) fail(file.path(), ": it is not a .npy file, as numpy.save writes");
  if (opening.size() < longest_opening) fail(file.path(), ": it is cut off after ", file.size(), " bytes");

  const int version = static_cast<uint8_t>(opening[6]);
  if (version < 1 || version > 3) fail(file.path(), ": it is .npy version ", version, ", not 1, 2 or 3");

  const int64_t length_bytes = version == 1 ? 2 : 4;
  Range header = {.start = 8 + length_bytes, .size = 0};
  std::memcpy(&header.size, &opening[8], length_bytes);

  if (header.size > file.size() - header.start) {
    fail(file.path(), ": its header should take ", header.size, " bytes, but the file has ", file.size());
  }
  if (header.size > longest_header) {
    fail(file.path(), ": its header takes ", header.size, " bytes; the limit is ", longest_header);
  }
  return header;
}

StoredType npy_stored_type(const std::string& descr, const std::string& path) {
  using enum StoredType::Kind;
  const std::map<std::string, StoredType> types = {
      {"f2", {floating, 2}},         {"f4", {floating, 4}},         {"f8", {floating, 8}},
      {"i1", {signed_integer, 1}},   {"i2", {signed_integer, 2}},   {"i4", {signed_integer, 4}},
      {"i8", {signed_integer, 8}},   {"u1", {unsigned_integer, 1}}, {"u2", {unsigned_integer, 2}},
      {"u4", {unsigned_integer, 4}}, {"u8", {unsigned_integer, 8}}, {"b1", {boolean, 1}}};

  const bool has_order = descr.find_first_of("<>|=") == 0;
  const std::string code = descr.substr(has_order ? 1 : 0);
  if (code.starts_with('O')) fail(path, ": it holds pickled Python objects; save a plain array of numbers");

  const auto found = types.find(code);
  if (found == types.end()) {
    fail(path, ": its elements are ", excerpt(descr), ", not booleans, integers, or floats of up to 64 bits");
  }

  StoredType type = found->second;
  type.big_endian = descr.starts_with('>');
  return type;
}

StoredArray find_array(const FileContents& file) {
  ContentsReader reader(file);
  const Range range = find_npy_header(reader);
  const NpyHeader header = parse_npy_header(reader.bytes_at(range.start, range.size), file.path());

  StoredArray array = {.offset = range.start + range.size,
                       .type = npy_stored_type(header.descr, file.path()),
                       .shape = header.shape,
                       .column_major = header.fortran_order && header.shape.size() > 1};
  check_fills_file(array, file.size(), file.path());
  return array;
}

}  // namespace

Tensor read_npy(const std::string& path) {
  const FileContents file(path);
  const StoredArray array = find_array(file);
  Tensor rows = empty(array.shape, {.dtype = array.type.dtype()});

  if (!array.column_major) {
    ContentsReader reader(file);
    read_elements(rows, reader, array.offset, array.type);
  } else if (rows.numel() > 0) {
    array_rows(file, array).read(0, {rows});
  }
  return rows;
}

}  // namespace tandem::data

tandem::detail::RowFile tandem::detail::open_npy(const std::string& path, const OpenContext& context) {
  const FileContents file(path, context.scratch);
  return array_rows(file, data::find_array(file));
}
