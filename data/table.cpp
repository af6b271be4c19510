#include <algorithm>

#include <tandem/data/formats/csv_options.h>
#include <tandem/data/formats/found_categories.h>
#include <tandem/data/formats/typed_file.h>
#include <tandem/data/internal/file_names.h>
#include <tandem/data/internal/find_files.h>
#include <tandem/data/internal/shards.h>
#include <tandem/data/internal/unicode.h>
#include <tandem/data/table.h>

namespace tandem::data {

using namespace detail;

namespace {

/// Logs are called "train.txt" or "day_0". So where nothing is named like a table, all but notes count.
std::vector<std::string> find_tables(const std::string& path) {
  const auto is_table = [](std::string_view name) {
    return without_gz(name).ends_with(".csv") || without_gz(name).ends_with(".tsv");
  };
  const auto is_no_note = [](std::string_view name) {
    return !name.starts_with("readme") && !name.starts_with("license") && !name.starts_with('_');
  };

  const Listing listing = list_files(path, is_table);

  for (const std::string& other : listing.others) {
    const std::string name = lower_case_name(other);
    if (listing.wanted.empty() || !is_no_note(name) || !extension_of(without_gz(name)).empty()) continue;
    fail(other, " may be a table too, beside ", listing.wanted.front(),
         "; name those to read with a pattern");
  }

  std::vector<std::string> paths =
      listing.wanted.empty() ? find_files(path, is_no_note) : find_files(path, is_table);
  if (paths.empty()) fail(path, ": it has no tables");
  return paths;
}

/// The files of a table, and all that reading them needs.
class TypedFiles {
 public:
  TypedFiles(const std::string& path, std::vector<TableField> fields, const TableOptions& options,
             const StateDict* saved)
      : fields_(std::move(fields)), first_number_(options.row_names == true ? 0 : 1) {
    list_columns(options);

    const std::vector<std::string> paths = find_tables(path);
    const auto scratch = std::make_shared<ScratchFile>();
    std::vector<std::vector<ColumnTally>> tallies(paths.size());

    files_.resize(paths.size());
    open_together(paths.size(), [&](size_t i) {
      files_[i] = std::make_unique<TypedFile>(FileContents(paths[i], scratch), columns_, options, tallies[i]);
    });
    check_names_agree();
    if (std::ranges::none_of(files_, &TypedFile::rows)) fail(path, ": there is no row below the header");

    for (size_t column = 0; column < columns_.size(); ++column) {
      items_.push_back(0);
      for (const std::vector<ColumnTally>& of_file : tallies) {
        items_.back() += of_file[column].items;
      }

      dictionaries_.push_back(dictionary_of(column, tallies, saved));
    }
  }

  TypedFiles(const TypedFiles&) = delete;

  static Dataset dataset_of(const std::shared_ptr<const TypedFiles>& all) {
    std::vector<RowFile> parts;
    for (const std::unique_ptr<TypedFile>& file : all->files_) {
      parts.push_back({file->rows(), {}, [all, file = file.get()](int64_t first, const Batch& rows) {
                         file->read(all->dictionaries_, first, rows);
                       }});
    }

    const RowFile rows = one_after_another(std::move(parts));
    return from_ranges(rows.rows, all->sample_fields(rows.rows), rows.read);
  }

  /// Among the chosen columns.
  size_t find_categories(const Column& wanted) const {
    const CsvLayout& layout = files_.front()->layout();

    for (size_t column = 0; column < columns_.size(); ++column) {
      const bool is_it = wanted.name
                             ? !layout.names.empty() && layout.names[column] == *wanted.name
                             : static_cast<int64_t>(layout.columns[column]) + first_number_ == wanted.number;
      if (is_it && columns_[column].categories()) return column;
    }
    fail("table: the column ", wanted.name ? excerpt(*wanted.name) : text(wanted.number),
         " is not read as categories");
  }

  std::string key_of(size_t column) const {
    const CsvLayout& layout = files_.front()->layout();
    const bool is_named = !layout.names.empty() && !layout.names[column].empty();
    return is_named ? printable(layout.names[column]) : text("column ", layout.columns[column] + 1);
  }

  const std::vector<TypedColumn>& columns() const { return columns_; }
  const Dictionary& dictionary(size_t column) const { return dictionaries_[column]; }

 private:
  void list_columns(const TableOptions& options) {
    if (fields_.empty()) fail("table: a sample needs at least one field");
    if (!options.columns.empty())
      fail("table: the fields choose the columns, so the option columns has no use");

    TableOptions with_columns = options;
    for (const TableField& field : fields_) {
      if (field.columns.list.empty()) fail("table: field ", &field - fields_.data(), " has no columns");

      for (const Column& column : field.columns.list) {
        columns_.push_back({column, &field});
        with_columns.columns.push_back(column);
      }
    }
    check_table_options(with_columns);
  }

  /// Columns that are chosen by number may be others in another shard.
  void check_names_agree() const {
    const TypedFile* named = nullptr;

    for (const std::unique_ptr<TypedFile>& file : files_) {
      if (file->layout().names.empty()) continue;
      if (named == nullptr) named = file.get();

      const auto [own, other] = std::ranges::mismatch(file->layout().names, named->layout().names);
      if (own != file->layout().names.end())
        fail(file->path(), ": it has ", excerpt(*own), " where ", named->path(), " has ", excerpt(*other));
    }
  }

  Dictionary dictionary_of(size_t column, const std::vector<std::vector<ColumnTally>>& tallies,
                           const StateDict* saved) const {
    if (!columns_[column].has_dictionary()) return {};

    FoundCategories found = {column, *columns_[column].categories()};
    for (size_t file = 0; file < files_.size(); ++file) {
      found.files.push_back({*files_[file], tallies[file][column].categories});
    }
    return saved ? found.checked_against(*saved, key_of(column)) : found.new_dictionary();
  }

  std::vector<Field> sample_fields(int64_t rows) const {
    std::vector<Field> all;

    for (size_t column = 0; const TableField& field : fields_) {
      const int64_t count = std::ssize(field.columns.list);
      all.push_back({field.columns.is_single ? Shape{} : Shape{count},
                     field.kind == TableField::Kind::floats ? DType::float32 : DType::int64});

      if (field.kind == TableField::Kind::lists)
        all.back().bags = {field.lists.has_weights, (items_[column] + rows - 1) / rows};
      column += count;
    }
    return all;
  }

  std::vector<TableField> fields_;
  int64_t first_number_;  ///< What the user calls a file's first column.
  std::vector<TypedColumn> columns_;
  std::vector<std::unique_ptr<TypedFile>> files_;

  // For each column.
  std::vector<Dictionary> dictionaries_;
  std::vector<int64_t> items_;
};

}  // namespace

struct Table::Impl {
  explicit Impl(std::shared_ptr<const TypedFiles> all)
      : files(std::move(all)), dataset(TypedFiles::dataset_of(files)) {}

  std::shared_ptr<const TypedFiles> files;
  Dataset dataset;
};

Table::Table(const std::string& path, const std::vector<TableField>& fields, const TableOptions& options)
    : impl_(std::make_shared<const Impl>(std::make_shared<TypedFiles>(path, fields, options, nullptr))) {}

Table::Table(const std::string& path, const std::vector<TableField>& fields, const TableOptions& options,
             const StateDict& dictionaries)
    : impl_(
          std::make_shared<const Impl>(std::make_shared<TypedFiles>(path, fields, options, &dictionaries))) {}

const Dataset& Table::dataset() const {
  return impl_->dataset;
}

const std::vector<std::string>& Table::categories(const Column& column) const {
  const TypedFiles& files = *impl_->files;
  const size_t found = files.find_categories(column);

  if (!files.columns()[found].has_dictionary())
    fail("table: '", files.key_of(found), "' is hashed, so it has no dictionary");
  return files.dictionary(found).texts();
}

int64_t Table::rows_for(const Column& column) const {
  const TypedFiles& files = *impl_->files;
  const int64_t hash_rows = files.columns()[files.find_categories(column)].categories()->hash_rows;
  return hash_rows > 0 ? hash_rows : std::ssize(categories(column));
}

StateDict Table::dictionaries() const {
  const TypedFiles& files = *impl_->files;
  StateDict state;

  for (size_t column = 0; column < files.columns().size(); ++column) {
    if (!files.columns()[column].has_dictionary()) continue;

    if (!state.tensors.emplace(files.key_of(column), texts_as_tensor(files.dictionary(column).texts()))
             .second)
      fail("table: two dictionaries would be saved as '", files.key_of(column), "'");
  }
  return state;
}

}  // namespace tandem::data
