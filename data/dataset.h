#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <tandem/core/detail/lifetimes.h>
#include <tandem/data/batch.h>
#include <tandem/data/samples.h>
#include <tandem/data/table_options.h>

namespace tandem::detail {
struct DatasetImpl;
}

namespace tandem::data {

/// Says that a sample has a bag: a list of int64 ids, of any length.
struct BagField {
  bool has_weights = false;
  int64_t mean_length = 1;  ///< Roughly. It tells a loader how many samples fit in its budget.

  bool operator==(const BagField&) const = default;
};

/// One part of every sample, such as an image or its label.
struct Field {
  Shape shape = {};  ///< Of one sample.
  DType dtype = DType::float32;
  std::optional<BagField> bags = {};  ///< In place of both.

  bool operator==(const Field&) const = default;
};

/// For `auto [shape, dtype] = field`.
template <size_t part, class Some>
requires std::same_as<std::remove_cvref_t<Some>, Field>
auto&& get(Some&& field) {
  if constexpr (part == 0) {
    return std::forward<Some>(field).shape;
  } else {
    return std::forward<Some>(field).dtype;
  }
}

/// Turns some samples into others, row for row. It may change the tensors that it is given, and is called
/// from several threads at once. Random numbers come from `samples`.
using Transform = std::function<Batch(Samples& samples, const Batch& batch)>;

/// Writes every element of `rows`, whose tensors are contiguous and on the CPU: row i is the sample
/// `first + i`. It is called from several threads at once.
using RangeReader = std::function<void(int64_t first, const Batch& rows)>;

/// Numbered samples with the same fields. Copies of a Dataset share their data.
class Dataset {
 public:
  /// Writes every element of `batch`, whose tensors are contiguous and on the CPU: row i is the sample
  /// `samples.indices()[i]`. It must be safe to call from any thread, and for any samples in any order.
  using Reader = std::function<void(Samples& samples, const Batch& batch)>;

  Dataset(int64_t size, std::vector<Field> fields, Reader read);

  int64_t size() const;
  const std::vector<Field>& fields() const;

  /// This dataset with `transform` applied to each batch as it is loaded. It is tried on the first sample at
  /// once, to learn the new fields.
  Dataset map(Transform transform) const;

  // For the library's own use.
  explicit Dataset(detail::DatasetImpl impl);
  const detail::DatasetImpl& impl() const { return *impl_; }

 private:
  detail::SharedState<const detail::DatasetImpl> impl_;
};

/// Sample i is row i of each tensor. Contiguous CPU tensors are shared, and others copied.
Dataset from_tensors(const std::vector<Tensor>& tensors);

/// Sample i is bag i.
Dataset from_bags(const Bags& bags);

/// The rows of a file, of all data files in a folder, or of those that match a pattern such as "rows/*.npy".
/// They stay on disk, and a Loader streams them.
Dataset open(const std::string& path);

/// The same for tables. With any option, a single file of an unknown name is taken for one.
Dataset open(const std::string& path, const TableOptions& options);

/// Samples that are best read many in a row. A Loader streams them as it does files.
Dataset from_ranges(int64_t size, std::vector<Field> fields, RangeReader read);

/// The fields of several datasets of one size, side by side.
Dataset zip(const std::vector<Dataset>& datasets);

struct DatasetSplit {
  Dataset rest;
  Dataset chosen;
};

/// Chooses `count` samples at random. The smaller part has one from each of as many equal stretches, so a
/// sorted file gives every class its share. Both parts keep their order, and stay on disk if `dataset` does.
DatasetSplit random_split(const Dataset& dataset, int64_t count, uint64_t seed = 0);

}  // namespace tandem::data

template <>
struct std::tuple_size<tandem::data::Field> : std::integral_constant<size_t, 2> {};

template <size_t part>
struct std::tuple_element<part, tandem::data::Field>
    : std::conditional<part == 0, tandem::Shape, tandem::DType> {};
