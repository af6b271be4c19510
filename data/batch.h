#pragma once

#include <initializer_list>
#include <span>

#include <tandem/core/tensor.h>

namespace tandem::data {

/// Some samples of a dataset: one tensor for each field, with a row for each sample.
class Batch {
 public:
  Batch() = default;
  Batch(std::initializer_list<Tensor> fields);

  /// Adds a field, which must have as many rows as the others.
  void append(Tensor field);

  const Tensor& operator[](int64_t field) const;

  /// The number of rows, which may be 0.
  int64_t size() const { return fields_.empty() ? 0 : fields_.front().size(0); }

  Tensor* begin() { return fields_.data(); }
  Tensor* end() { return fields_.data() + fields_.size(); }
  const Tensor* begin() const { return fields_.data(); }
  const Tensor* end() const { return fields_.data() + fields_.size(); }

 private:
  detail::PooledVector<Tensor> fields_;
};

}  // namespace tandem::data

/// As a range, such as a span of tensors, a batch is as long as it has fields.
template <>
inline constexpr bool std::ranges::disable_sized_range<tandem::data::Batch> = true;
