#include <algorithm>
#include <cstring>

#include <tandem/core/factories.h>
#include <tandem/core/internal/fail.h>
#include <tandem/core/internal/tensor_impl.h>
#include <tandem/data/internal/rows.h>
#include <tandem/data/internal/stored_bags.h>

namespace tandem::detail {

using data::Batch;
using data::Field;

namespace {

int64_t bytes_of(const Field& field) {
  int64_t bytes = size_of(field.dtype);

  for (const int64_t size : field.shape) {
    if (size < 0 || __builtin_mul_overflow(bytes, size, &bytes)) {
      fail("dataset: a field cannot have the shape ", field.shape);
    }
  }
  return bytes;
}

/// What a row's bag takes outside the row.
int64_t bag_bytes_of(const Field& field) {
  constexpr int64_t longest = int64_t{1} << 40;
  if (!field.bags) return 0;

  const auto [has_weights, length] = *field.bags;
  if (length < 0 || length > longest) fail("dataset: bags cannot have a mean length of ", length);
  return StoredBag::overhead_bytes + length * (sizeof(int64_t) + (has_weights ? sizeof(float) : 0));
}

/// `tensor` stands for that field of `from`, or for its rows from `first_row` on.
void append_like(Batch& to, Tensor tensor, const Batch& from, int64_t field, int64_t first_row = 0) {
  const BagParts* parts = from.parts_of(field);
  if (!parts) return to.append(std::move(tensor));

  BagParts own = *parts;
  if (own.rows) own.rows = {parts->rows, parts->rows.get() + first_row};
  to.append(std::move(tensor), std::move(own));
}

int64_t aligned_bytes(int64_t row_bytes, int64_t rows) {
  constexpr int64_t alignment = 256;
  constexpr int64_t most = int64_t{1} << 56;

  int64_t bytes = 0;
  if (__builtin_mul_overflow(row_bytes, rows, &bytes) || bytes > most) {
    fail("dataset: ", rows, " rows of ", bytes_text(row_bytes), " are more than any memory holds");
  }
  return (bytes + alignment - 1) / alignment * alignment;
}

constexpr int64_t cache_line = 64;

/// Shuffled rows miss the cache, so each is asked for a little before it is copied.
void gather_rows(std::byte* to, const std::byte* from, int64_t bytes, std::span<const int64_t> picks) {
  constexpr int64_t lookahead = 8;

  for (int64_t i = 0; i < std::ssize(picks); ++i) {
    if (i + lookahead < std::ssize(picks)) __builtin_prefetch(from + picks[i + lookahead] * bytes);
    std::memcpy(to + i * bytes, from + picks[i] * bytes, bytes);
  }
}

/// Fetches the next row while it copies this one, and marks it as read only once, so that it does not push
/// the batch out of the cache. That is twice as fast as memcpy on rows of a few KB.
void gather_wide(std::byte* to, const std::byte* from, int64_t bytes, std::span<const int64_t> picks) {
  for (int64_t i = 0; i < std::ssize(picks); ++i, to += bytes) {
    const std::byte* row = from + picks[i] * bytes;
    const std::byte* next_row = from + picks[std::min(i + 1, std::ssize(picks) - 1)] * bytes;

    for (int64_t at = 0; at < bytes - cache_line; at += cache_line) {
      __builtin_prefetch(next_row + at, 0, 0);
      std::memcpy(to + at, row + at, cache_line);
    }
    std::memcpy(to + bytes - cache_line, row + bytes - cache_line, cache_line);
  }
}

}  // namespace

RowLayout::RowLayout(std::vector<Field> fields) : fields_(std::move(fields)) {
  for (Field& field : fields_) {
    if (field.bags) field = {.dtype = DType::int64, .bags = field.bags};
    field_bytes_.push_back(bytes_of(field));

    if (__builtin_add_overflow(row_bytes_, field_bytes_.back() + bag_bytes_of(field), &row_bytes_)) {
      fail("dataset: a sample cannot have the fields ", fields_text(fields_));
    }
  }
}

int64_t RowLayout::buffer_bytes(int64_t rows) const {
  int64_t bytes = 0;
  for (const int64_t row_bytes : field_bytes_) {
    bytes += aligned_bytes(row_bytes, rows);
  }
  return bytes;
}

Batch RowLayout::view(const Tensor& buffer, int64_t rows) const {
  Batch batch;
  int64_t offset = 0;

  for (size_t i = 0; i < fields_.size(); ++i) {
    Shape shape = {rows};
    shape.insert(shape.end(), fields_[i].shape.begin(), fields_[i].shape.end());

    Tensor field = reinterpret(buffer, fields_[i].dtype, std::move(shape), offset);
    offset += aligned_bytes(field_bytes_[i], rows);

    if (const std::optional<data::BagField>& bags = fields_[i].bags) {
      batch.append(std::move(field),
                   {.has_weights = bags->has_weights, .rows = std::make_shared<StoredBag[]>(rows)});
    } else {
      batch.append(std::move(field));
    }
  }
  return batch;
}

Batch RowLayout::allocate(int64_t rows) const {
  return view(empty({buffer_bytes(rows)}, {.dtype = DType::uint8}), rows);
}

void RowLayout::gather(const Batch& to, int64_t first, const Batch& from,
                       std::span<const int64_t> picks) const {
  // A longer row would not stay in the first-level cache, and the processor foresees it anyway.
  constexpr int64_t narrowest_wide = 8 * cache_line;
  constexpr int64_t widest = 16 << 10;

  for (size_t field = 0; field < fields_.size(); ++field) {
    const int64_t bytes = field_bytes_[field];
    if (bytes == 0) continue;

    if (fields_[field].bags) {
      const StoredBag* bags = from.parts_of(field)->rows.get();
      std::ranges::transform(picks, to.parts_of(field)->rows.get() + first,
                             [&](int64_t row) { return bags[row]; });
      continue;
    }

    const std::byte* source = from.begin()[field].impl().data;
    std::byte* destination = to.begin()[field].impl().data + first * bytes;

    const auto copy = bytes >= narrowest_wide && bytes <= widest ? gather_wide : gather_rows;
    copy(destination, source, bytes, picks);
  }
}

std::vector<Field> fields_of(const Batch& batch) {
  std::vector<Field> fields;

  for (const Tensor& tensor : batch) {
    if (const BagParts* parts = batch.parts_of(std::ssize(fields))) {
      fields.push_back({.dtype = DType::int64, .bags = {{.has_weights = parts->has_weights}}});
      continue;
    }

    const std::vector<int64_t> row_shape(tensor.shape().begin() + 1, tensor.shape().end());
    fields.push_back({.shape = row_shape, .dtype = tensor.dtype()});
  }
  return fields;
}

std::string fields_text(const std::vector<Field>& fields) {
  std::string joined;
  for (const Field& field : fields) {
    joined += joined.empty() ? "" : ", ";
    joined += !field.bags               ? text(field.dtype, " ", field.shape)
              : field.bags->has_weights ? "weighted bags"
                                        : "bags";
  }
  return joined.empty() ? "nothing" : joined;
}

Batch slice_rows(const Batch& batch, int64_t first, int64_t count) {
  Batch part;
  for (const Tensor& field : batch) {
    append_like(part, field.slice(0, first, first + count), batch, &field - batch.begin(), first);
  }
  return part;
}

Batch slice_fields(const Batch& batch, size_t first, size_t count) {
  Batch part;
  for (const Tensor& field : std::span(batch.begin() + first, count)) {
    append_like(part, field, batch, &field - batch.begin());
  }
  return part;
}

void append_fields(Batch& to, const Batch& from) {
  for (const Tensor& field : from) {
    append_like(to, field, from, &field - from.begin());
  }
}

}  // namespace tandem::detail
