#pragma once

#include <tandem/core/state.h>
#include <tandem/data/dataset.h>

namespace tandem::data {

/// One column, which gives a sample one value, or a list of them, which gives it [columns].
struct Columns {
  Columns(const char* name) : list{name}, is_single(true) {}
  Columns(std::string name) : list{std::move(name)}, is_single(true) {}
  Columns(std::integral auto number) : list{number}, is_single(true) {}
  Columns(std::initializer_list<Column> list) : list(list) {}
  Columns(std::vector<Column> list) : list(std::move(list)) {}

  /// By their numbers, with both ends.
  static Columns range(int64_t first, int64_t last);

  std::vector<Column> list;
  bool is_single = false;
};

// A gap is an empty cell, or among numbers "NA", "null" and their like. It is an error unless its value is
// stated.

struct FloatOptions {
  std::optional<double> gap = {};  ///< It may be NaN.
};

struct IntegerOptions {
  std::optional<int64_t> gap = {};
  std::optional<int64_t> limit = {};  ///< If it is given, a cell must be from 0 to limit - 1.
};

struct CategoryOptions {
  std::optional<std::string> gap = {};  ///< The category that a gap counts as.

  /// With more than 0, an id is a hash of the text below this number, and there is no dictionary.
  int64_t hash_rows = 0;

  /// The category for all that a dictionary lacks: those that occur fewer than `min_count` times, or that a
  /// saved one has never seen.
  std::optional<std::string> unknown = {};
  int64_t min_count = 1;

  /// Without it, a dictionary refuses "male" beside "Male" or "male.", which were most likely meant as one.
  bool verbatim = false;
};

struct ListOptions {
  /// Categories need one. Ids may by default be parted by spaces, commas, semicolons or bars.
  std::optional<char> separator = {};

  bool has_weights = false;                        ///< Each item is written as "id:weight".
  std::optional<CategoryOptions> categories = {};  ///< The items are categories, not integers.
};

/// How some columns become a field of a sample. The functions below make one.
struct TableField {
  enum class Kind { floats, integers, categories, lists };

  Kind kind;
  Columns columns;
  FloatOptions floats = {};
  IntegerOptions integers = {};
  ListOptions lists = {};  ///< Its `categories` serve that kind too.
};

/// float32
TableField floats(Columns columns, const FloatOptions& options = {});

/// int64, with every digit.
TableField integers(Columns columns, const IntegerOptions& options = {});

/// int64 ids for any text, be it a number. Each column has a dictionary, which numbers its sorted texts from
/// 0.
TableField categories(Columns columns, const CategoryOptions& options = {});

/// A bag of ids, from a cell such as "3 17 5" or "[3, 17, 5]". A gap is an empty bag.
TableField lists(Column column, const ListOptions& options = {});

/// CSV or TSV files whose columns have types. The rows stay on disk, and every cell is checked at once.
///
///   const data::Table titanic("titanic.csv", {data::floats({"Age", "Fare"}, {.gap = 0}),
///                                             data::categories({"Sex", "Embarked"}, {.gap = "none"}),
///                                             data::integers("Survived")});
///   data::Loader loader(titanic.dataset(), {.batch_size = 32});
class Table {
 public:
  /// `path` is a file, a folder or a pattern. The fields take the place of the option `columns`.
  Table(const std::string& path, const std::vector<TableField>& fields, const TableOptions& options = {});

  /// With the `dictionaries()` of another table, so that each category gets the id that it has there.
  Table(const std::string& path, const std::vector<TableField>& fields, const TableOptions& options,
        const StateDict& dictionaries);

  const Dataset& dataset() const;

  /// A column's dictionary: the text of each id.
  const std::vector<std::string>& categories(const Column& column) const;

  /// The rows that an embedding of a column's categories needs, hashed or not.
  int64_t rows_for(const Column& column) const;

  /// For `save`. Each goes by its column's name, or without a header by its number.
  StateDict dictionaries() const;

 private:
  struct Impl;
  detail::SharedState<const Impl> impl_;
};

}  // namespace tandem::data
