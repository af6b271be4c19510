#include <cstring>

#include <tandem/core/internal/hash.h>
#include <tandem/data/formats/decimal_marks.h>
#include <tandem/data/formats/typed_file.h>

namespace tandem::detail {
namespace {

using ColumnKind = data::TableField::Kind;

/// Turns the cells of a row into numbers. `id_of(column, category)` numbers what is not hashed.
template <class IdOf>
class TypedParser {
 public:
  TypedParser(std::span<const TypedColumn> columns, IdOf id_of) : columns_(columns), id_of_(id_of) {}

  /// Of a column of integers or of categories.
  int64_t integer(const CsvRows& rows, size_t column) {
    const TypedColumn& typed = columns_[column];
    if (typed.kind() == ColumnKind::integers) return typed_integer(rows, column, typed.field->integers);
    return category(rows, column, rows.cell(column));
  }

  std::span<const int64_t> list(const CsvRows& rows, size_t column) {
    items_.split(rows, column, columns_[column].field->lists);
    ids_.clear();

    for (const std::string_view item : items_.texts) {
      ids_.push_back(columns_[column].categories() ? category(rows, column, item)
                                                   : listed_id(rows, column, item));
    }
    return ids_;
  }

  /// Of the last list.
  std::span<const float> weights() const { return items_.weights; }

 private:
  int64_t category(const CsvRows& rows, size_t column, std::string_view text) {
    const data::CategoryOptions& options = *columns_[column].categories();
    const std::string_view name = typed_category(rows, column, text, options, scratch_);
    return options.hash_rows > 0 ? hashed_category(name, options.hash_rows) : id_of_(column, name);
  }

  std::span<const TypedColumn> columns_;
  IdOf id_of_;
  std::string scratch_;
  ListItems items_;
  std::vector<int64_t> ids_;
};

// An index has the tallies, and then the marks. A tally is its items and the number of its categories, and
// for each of those its count, its line, its length and its bytes.

constexpr size_t words_for(size_t bytes) {
  return (bytes + sizeof(int64_t) - 1) / sizeof(int64_t);
}

void append_tally(Index& index, const ColumnTally& tally) {
  index.insert(index.end(), {tally.items, std::ssize(tally.categories)});

  for (const auto& [name, category] : tally.categories) {
    index.insert(index.end(), {category.count, category.first_line, std::ssize(name)});
    index.resize(index.size() + words_for(name.size()));
    std::memcpy(index.data() + index.size() - words_for(name.size()), name.data(), name.size());
  }
}

/// Leaves `index` empty if it is damaged, which Marks then says.
ColumnTally take_tally(std::span<const int64_t>& index) {
  const auto take = [&](size_t words) {
    const std::span<const int64_t> taken = index.first(words <= index.size() ? words : 0);
    index = index.subspan(std::min(words, index.size()));
    return taken;
  };
  const auto take_one = [&] { return index.empty() ? 0 : take(1)[0]; };

  ColumnTally tally = {take_one(), {}};
  for (int64_t left = take_one(); left > 0 && !index.empty(); --left) {
    const ColumnTally::Category category = {take_one(), take_one()};
    const size_t length = take_one();
    const std::span<const int64_t> words = take(words_for(length));

    tally.categories.emplace(
        std::string(reinterpret_cast<const char*>(words.data()), std::min(length, words.size_bytes())),
        category);
  }
  return tally;
}

}  // namespace

TypedFile::TypedFile(FileContents file, std::span<const TypedColumn> columns,
                     const data::TableOptions& options, std::vector<ColumnTally>& tallies)
    : file_(std::move(file)), columns_(columns), layout_(find_typed_layout(file_, columns, options)) {
  const Index index = cached_index(path(), index_kind(), [this] { return scan(); });
  std::span<const int64_t> rest = index;

  while (tallies.size() < columns.size()) {
    tallies.push_back(take_tally(rest));
  }
  marks_ = Marks(Index(rest.begin(), rest.end()), path());
}

/// All that decides whether a cell is good, and what is tallied.
std::string TypedFile::index_kind() const {
  Hash hash;
  hash.add(layout_hash(layout_));

  for (const TypedColumn& typed : columns_) {
    const auto& [kind, columns, floats, integers, lists] = *typed.field;
    const data::CategoryOptions* categories = typed.categories();

    for (const char byte : text(static_cast<int>(kind), floats.gap.has_value(), integers.gap.has_value(),
                                lists.has_weights, categories != nullptr, typed.has_dictionary(), " ",
                                integers.limit.value_or(-1), " ", int{lists.separator.value_or(0)},
                                categories && categories->gap ? " " + *categories->gap : "", "\n")) {
      hash.add(static_cast<uint8_t>(byte));
    }
  }
  return text("typed1-", hash.value());
}

Index TypedFile::scan() const {
  CsvRows rows(file_, layout_, layout_.first_row);
  Marks marks(file_.size(), layout_.first_row);
  DecimalMarks decimals;
  std::vector<ColumnTally> tallies(columns_.size());

  TypedParser parser(columns_, [&](size_t column, std::string_view name) {
    TextMap<ColumnTally::Category>& categories = tallies[column].categories;

    auto found = categories.find(name);
    if (found == categories.end())
      found = categories.emplace(name, ColumnTally::Category{0, rows.lines().line()}).first;
    return ++found->second.count;
  });

  while (rows.next()) {
    for (size_t column = 0; column < columns_.size(); ++column) {
      if (columns_[column].kind() == ColumnKind::floats) {
        typed_float(rows, column, columns_[column].field->floats);
        if (!layout_.decimal_mark) decimals.note(rows.cell(column), rows.lines());
      } else if (columns_[column].kind() == ColumnKind::lists) {
        tallies[column].items += std::ssize(parser.list(rows, column));
      } else {
        parser.integer(rows, column);
      }
    }
    marks.count_row(rows.lines().position());
  }
  decimals.check(layout_.delimiter, path());
  file_.check_unchanged();

  Index index;
  for (const ColumnTally& tally : tallies) {
    append_tally(index, tally);
  }
  std::ranges::copy(marks.to_index(), std::back_inserter(index));
  return index;
}

void TypedFile::read(std::span<const Dictionary> dictionaries, int64_t first,
                     const data::Batch& batch) const {
  TypedParser parser(columns_, [&](size_t column, std::string_view name) {
    std::optional<int64_t> id = dictionaries[column].find(name);
    if (const auto& unknown = columns_[column].categories()->unknown; !id && unknown)
      id = dictionaries[column].find(*unknown);

    if (!id) fail(path(), " was changed while it was in use: it has new categories");
    return *id;
  });

  // Where each field's next value goes.
  PooledVector<void*> next;
  for (const Tensor& field : batch) {
    next.push_back(field.raw_data());
  }
  const auto put = [&]<class T>(int64_t field, T value) {
    *static_cast<T*>(next[field]) = value;
    next[field] = static_cast<T*>(next[field]) + 1;
  };

  CsvRows::read(file_, layout_, marks_, first, batch.size(), [&](const CsvRows& rows, int64_t row) {
    for (size_t column = 0; column < columns_.size(); ++column) {
      const TypedColumn& typed = columns_[column];
      const int64_t field = typed.field - columns_.front().field;

      if (typed.kind() == ColumnKind::floats) {
        put(field, typed_float(rows, column, typed.field->floats));
      } else if (typed.kind() == ColumnKind::lists) {
        const std::span<const int64_t> ids = parser.list(rows, column);
        batch.write_bag(field, row, ids, parser.weights());
      } else {
        put(field, parser.integer(rows, column));
      }
    }
  });
}

}  // namespace tandem::detail
