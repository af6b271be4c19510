#pragma once

#include <span>
#include <string>
#include <vector>

#include <tandem/data/dataset.h>

namespace tandem::detail {

/// The fields of a sample, and how a batch of them lies in one buffer, so that one copy takes it to a GPU.
class RowLayout {
 public:
  RowLayout() = default;
  explicit RowLayout(std::vector<data::Field> fields);

  const std::vector<data::Field>& fields() const { return fields_; }
  int64_t row_bytes() const { return row_bytes_; }  ///< With bags of the mean length.
  int64_t row_bytes(size_t field) const { return field_bytes_[field]; }

  int64_t buffer_bytes(int64_t rows) const;
  data::Batch view(const Tensor& buffer, int64_t rows) const;

  /// Unwritten rows on the CPU.
  data::Batch allocate(int64_t rows) const;

  /// Copies the rows `picks` of `from` to those of `to` from `first` on.
  void gather(const data::Batch& to, int64_t first, const data::Batch& from,
              std::span<const int64_t> picks) const;

 private:
  std::vector<data::Field> fields_;
  std::vector<int64_t> field_bytes_;
  int64_t row_bytes_ = 0;
};

std::vector<data::Field> fields_of(const data::Batch& batch);

/// "float32 [3, 32, 32], int64 []"
std::string fields_text(const std::vector<data::Field>& fields);

/// Views of some rows of every field. Bags must not be packed.
data::Batch slice_rows(const data::Batch& batch, int64_t first, int64_t count);

data::Batch slice_fields(const data::Batch& batch, size_t first, size_t count);
void append_fields(data::Batch& to, const data::Batch& from);

}  // namespace tandem::detail
