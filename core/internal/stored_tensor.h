#pragma once

#include <functional>
#include <memory>
#include <vector>

#include <tandem/core/internal/stored_type.h>
#include <tandem/core/state.h>

namespace tandem::detail {

/// A tensor that is still in its files, from which any part can be read without the rest.
class StoredTensor {
 public:
  struct Part {
    std::function<std::shared_ptr<const InputFile>()> open;
    int64_t offset;  ///< In bytes, from the start of the file.
    int64_t elements;
  };

  /// The parts are runs of elements, one after the other. If they are interleaved, part k of n has the rows
  /// k, k + n and so on.
  StoredTensor(Shape shape, StoredType type, std::vector<Part> parts, bool is_interleaved = false);

  const Shape& shape() const { return shape_; }
  DType dtype() const { return dtype_; }

  StoredTensor transposed() const;  ///< Of a matrix.
  StoredTensor first_rows(int64_t count) const;

  // These fill host memory with elements of `dtype`. They throw if a file was written to meanwhile.

  void read_run(std::byte* destination, int64_t first, int64_t count) const;
  void read_rows(std::byte* destination, int64_t first, int64_t stride, int64_t count) const;

 private:
  /// Every `step`th row of some memory or part, from the row `first` on.
  struct Progression {
    int64_t first;
    int64_t step;
  };

  void read_columns(std::byte* destination, int64_t first, int64_t stride, int64_t count) const;
  void read_from(const InputFile& file, int64_t offset, std::byte* destination, int64_t count) const;
  void read_run_from(const Part& part, int64_t first, std::byte* destination, int64_t count) const;
  void read_rows_from(const Part& part, Progression from, std::byte* destination, Progression to,
                      int64_t count) const;

  Shape shape_;
  StoredType type_;
  std::vector<Part> parts_;
  bool is_interleaved_;
  std::shared_ptr<const StoredTensor> transpose_of_;  ///< In place of the parts.

  DType dtype_;
  bool is_native_;
  int64_t width_ = 1;  ///< The elements of a row.
  int64_t row_bytes_;  ///< In memory.
};

}  // namespace tandem::detail
