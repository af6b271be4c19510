#pragma once

#include <initializer_list>
#include <span>

#include <tandem/core/bags.h>

namespace tandem::detail {

struct StoredBag;

/// What a field of bags has beside its tensor. While samples are read and shuffled, that is `rows`. Once they
/// are packed, the tensor is the offsets, and the others are as in Bags.
struct BagParts {
  int64_t field = 0;
  bool has_weights = false;
  std::shared_ptr<StoredBag[]> rows = {};
  Tensor ids = {}, weights = {}, end = {};
};

}  // namespace tandem::detail

namespace tandem::data {

/// Some samples of a dataset. Each field is a tensor with a row for each sample, or has a bag of ids for
/// each.
class Batch {
 public:
  Batch() = default;
  Batch(std::initializer_list<Tensor> fields);

  /// Adds a field, which must have as many rows as the others.
  void append(Tensor field);
  void append(const Bags& field);

  const Tensor& operator[](int64_t field) const;
  Bags bags(int64_t field) const;  ///< A tensor [rows, length] serves as bags of one length.

  /// How a dataset's reader fills a field of bags. A bag that it leaves out is empty. It gives weights if,
  /// and only if, the field has them.
  void write_bag(int64_t field, int64_t row, std::span<const int64_t> ids,
                 std::span<const float> weights = {}) const;

  /// The number of rows, which may be 0.
  int64_t size() const { return fields_.empty() ? 0 : fields_.front().size(0); }

  // Of a field of bags, these show the offsets.

  Tensor* begin() { return fields_.data(); }
  Tensor* end() { return fields_.data() + fields_.size(); }
  const Tensor* begin() const { return fields_.data(); }
  const Tensor* end() const { return fields_.data() + fields_.size(); }

  // For the library's own use.
  void append(Tensor field, detail::BagParts parts);
  const detail::BagParts* parts_of(int64_t field) const;  ///< Null if it is a plain tensor.
  std::span<detail::BagParts> bag_parts() { return bag_parts_; }
  std::span<const detail::BagParts> bag_parts() const { return bag_parts_; }

 private:
  void check_field(int64_t field) const;

  detail::PooledVector<Tensor> fields_;
  detail::PooledVector<detail::BagParts> bag_parts_;
};

}  // namespace tandem::data

/// As a range, such as a span of tensors, a batch is as long as it has fields.
template <>
inline constexpr bool std::ranges::disable_sized_range<tandem::data::Batch> = true;
