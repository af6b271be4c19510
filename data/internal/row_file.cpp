#include <algorithm>
#include <functional>
#include <numeric>

#include <tandem/core/factories.h>
#include <tandem/core/internal/fail.h>
#include <tandem/data/internal/row_file.h>
#include <tandem/data/internal/rows.h>

namespace tandem::detail {

using data::Batch;

namespace {

/// A column-major array is the row-major one with its dimensions reversed, so each column is a separate read.
void read_column_major(const Tensor& rows, ContentsReader& reader, const StoredArray& array, int64_t first) {
  constexpr int64_t scratch_bytes = 4 << 20;

  const int64_t columns = rows.numel() / rows.size(0);
  const int64_t most_rows = std::max<int64_t>(1, scratch_bytes / (rows.nbytes() / rows.size(0)));

  Shape reversed_dims = array.shape;
  std::iota(reversed_dims.rbegin(), reversed_dims.rend(), 0);

  for (int64_t done = 0; done < rows.size(0); done += most_rows) {
    const Tensor part = rows.slice(0, done, done + most_rows).permute(reversed_dims);
    const Tensor scratch = empty({columns, part.size(-1)}, rows.options());

    for (int64_t column = 0; column < columns; ++column) {
      const int64_t element = column * array.shape[0] + first + done;
      read_elements(scratch[column], reader, array.offset + element * array.type.bytes, array.type);
    }
    part.permute(reversed_dims).copy_(scratch.reshape(part.shape()).permute(reversed_dims));
  }
}

}  // namespace

void check_fills_file(const StoredArray& array, int64_t file_bytes, const std::string& path) {
  constexpr int64_t most_bytes = int64_t{1} << 59;  // so that a tensor can have the shape

  // Sizes beside a zero are checked too, since strides are made of them.
  int64_t bytes = array.type.bytes;
  for (const int64_t size : array.shape) {
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes) || bytes > most_bytes) {
      fail(path, ": its shape ", array.shape, " is too large");
    }
  }
  if (std::ranges::count(array.shape, 0) > 0) bytes = 0;

  if (const int64_t available = file_bytes - array.offset; bytes != available) {
    fail(path, ": its header promises ", array.shape, " of ", array.type, ", which is ", bytes,
         " bytes, but ", available, " follow", bytes > available ? "; the file may be truncated" : "");
  }
}

void read_elements(const Tensor& destination, ContentsReader& reader, int64_t offset, StoredType type) {
  const auto read = std::bind_front(&ContentsReader::read, &reader);
  read_elements(destination, std::ref(read), reader.contents().path(), offset, type);
}

RowFile array_rows(const FileContents& file, const StoredArray& array) {
  if (array.shape.empty()) fail(file.path(), ": it holds a single number, but a dataset needs rows");

  const std::vector<int64_t> row_shape(array.shape.begin() + 1, array.shape.end());
  if (std::count(row_shape.begin(), row_shape.end(), 0) > 0) {
    fail(file.path(), ": it holds no numbers, since its shape is ", array.shape);
  }

  const auto read = [file, array](int64_t first, const Batch& batch) {
    ContentsReader reader(file);

    const Tensor& rows = batch[0];
    if (array.column_major) return read_column_major(rows, reader, array, first);

    const int64_t row_bytes = rows.numel() / rows.size(0) * array.type.bytes;
    read_elements(rows, reader, array.offset + first * row_bytes, array.type);
  };
  return {array.shape[0], {{.shape = row_shape, .dtype = array.type.dtype()}}, read};
}

RowFile side_by_side(std::vector<RowFile> parts) {
  if (parts.size() == 1) return std::move(parts.front());

  RowFile joined;
  for (const RowFile& part : parts) {
    joined.rows = part.rows;
    joined.fields.insert(joined.fields.end(), part.fields.begin(), part.fields.end());
  }

  joined.read = [parts = std::move(parts)](int64_t first, const Batch& batch) {
    size_t field = 0;
    for (const RowFile& part : parts) {
      part.read(first, slice_fields(batch, field, part.fields.size()));
      field += part.fields.size();
    }
  };
  return joined;
}

}  // namespace tandem::detail
