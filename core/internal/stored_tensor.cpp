#include <algorithm>
#include <cstring>
#include <numeric>

#include <tandem/core/internal/stored_tensor.h>

namespace tandem::detail {

StoredTensor::StoredTensor(Shape shape, StoredType type, std::vector<Part> parts, bool is_interleaved)
    : shape_(std::move(shape)),
      type_(type),
      parts_(std::move(parts)),
      is_interleaved_(is_interleaved),
      dtype_(type.dtype()),
      is_native_(type.is_native()) {
  for (size_t dim = 1; dim < shape_.size(); ++dim) {
    width_ *= shape_[dim];
  }
  row_bytes_ = width_ * size_of(dtype_);
}

StoredTensor StoredTensor::transposed() const {
  StoredTensor result({shape_[1], shape_[0]}, type_, {});
  result.transpose_of_ = std::make_shared<StoredTensor>(*this);
  return result;
}

StoredTensor StoredTensor::first_rows(int64_t count) const {
  StoredTensor result = *this;
  result.shape_[0] = count;
  return result;
}

void StoredTensor::read_run(std::byte* destination, int64_t first, int64_t count) const {
  if (is_interleaved_ || transpose_of_) {
    const int64_t skipped = first % width_;
    const int64_t rows = (skipped + count + width_ - 1) / width_;
    std::vector<std::byte> covering(rows * row_bytes_);

    read_rows(covering.data(), first / width_, 1, rows);
    std::memcpy(destination, &covering[skipped * size_of(dtype_)], count * size_of(dtype_));
    return;
  }

  int64_t start = 0;
  for (const Part& part : parts_) {
    const int64_t begin = std::max(first, start);
    const int64_t end = std::min(first + count, start + part.elements);

    if (begin < end)
      read_run_from(part, begin - start, destination + (begin - first) * size_of(dtype_), end - begin);
    start += part.elements;
  }
}

void StoredTensor::read_rows(std::byte* destination, int64_t first, int64_t stride, int64_t count) const {
  if (transpose_of_) return transpose_of_->read_columns(destination, first, stride, count);
  const int64_t parts = std::ssize(parts_);

  if (parts > 1 && !is_interleaved_) {
    for (int64_t i = 0; i < count; ++i) {
      read_run(destination + i * row_bytes_, (first + i * stride) * width_, width_);
    }
    return;
  }

  // The wanted rows come back to the same part after `period` of them.
  const int64_t common = std::gcd(parts, stride);
  const int64_t period = parts / common;

  for (int64_t i = 0; i < std::min(period, count); ++i) {
    const int64_t row = first + i * stride;
    read_rows_from(parts_[row % parts], {row / parts, stride / common}, destination, {i, period},
                   (count - i + period - 1) / period);
  }
}

/// Each becomes a row of `destination`.
void StoredTensor::read_columns(std::byte* destination, int64_t first, int64_t stride, int64_t count) const {
  if (count == 0) return;

  const int64_t bytes = size_of(dtype_);
  const int64_t spanned = (count - 1) * stride + 1;
  std::vector<std::byte> span(spanned * bytes);

  for (int64_t row = 0; row < shape_[0]; ++row) {
    read_run(span.data(), row * width_ + first, spanned);

    for (int64_t i = 0; i < count; ++i) {
      std::memcpy(destination + (i * shape_[0] + row) * bytes, &span[i * stride * bytes], bytes);
    }
  }
}

void StoredTensor::read_from(const InputFile& file, int64_t offset, std::byte* destination,
                             int64_t count) const {
  if (is_native_) return file.read(destination, count * type_.bytes, offset);

  std::vector<std::byte> stored(count * type_.bytes);
  file.read(stored.data(), std::ssize(stored), offset);
  decode_elements(destination, stored.data(), count, type_, file.path(), offset);
}

void StoredTensor::read_run_from(const Part& part, int64_t first, std::byte* destination,
                                 int64_t count) const {
  const std::shared_ptr<const InputFile> file = part.open();
  read_from(*file, part.offset + first * type_.bytes, destination, count);
  file->check_unchanged();
}

void StoredTensor::read_rows_from(const Part& part, Progression from, std::byte* destination, Progression to,
                                  int64_t count) const {
  if (from.step == 1 && to.step == 1) {
    return read_run_from(part, from.first * width_, destination + to.first * row_bytes_, count * width_);
  }

  // Reading over a gap of less than a disk's sector is cheaper than a call for each row.
  constexpr int64_t sector = 512;
  constexpr int64_t most_bytes = 64 << 10;
  const int64_t pitch = from.step * row_bytes_;
  const int64_t at_once = pitch - row_bytes_ < sector ? std::max<int64_t>(1, most_bytes / pitch) : 1;

  const std::shared_ptr<const InputFile> file = part.open();
  std::vector<std::byte> span((at_once - 1) * pitch + row_bytes_);

  for (int64_t done = 0; done < count; done += at_once) {
    const int64_t rows = std::min(at_once, count - done);
    const int64_t offset = part.offset + (from.first + done * from.step) * width_ * type_.bytes;
    read_from(*file, offset, span.data(), ((rows - 1) * from.step + 1) * width_);

    for (int64_t i = 0; i < rows; ++i) {
      std::memcpy(destination + (to.first + (done + i) * to.step) * row_bytes_, &span[i * pitch], row_bytes_);
    }
  }
  file->check_unchanged();
}

}  // namespace tandem::detail
