#pragma once

#include <tandem/data/formats/typed_cells.h>
#include <tandem/data/internal/dictionary.h>

namespace tandem::detail {

/// What a scan finds in one column of a file.
struct ColumnTally {
  struct Category {
    int64_t count = 0;
    int64_t first_line = 0;
  };

  int64_t items = 0;             ///< Of all its lists.
  TextMap<Category> categories;  ///< Only if it has a dictionary.
};

/// One file of a data::Table. Dictionaries and tallies come one for each of the columns.
class TypedFile {
 public:
  /// Checks all of it, or finds that done in the cache.
  TypedFile(FileContents file, std::span<const TypedColumn> columns, const data::TableOptions& options,
            std::vector<ColumnTally>& tallies);

  const std::string& path() const { return file_.path(); }
  const CsvLayout& layout() const { return layout_; }
  int64_t rows() const { return marks_.rows(); }

  void read(std::span<const Dictionary> dictionaries, int64_t first, const data::Batch& batch) const;

 private:
  Index scan() const;
  std::string index_kind() const;

  FileContents file_;
  std::span<const TypedColumn> columns_;
  CsvLayout layout_;
  Marks marks_ = Marks(0, LinePosition());
};

}  // namespace tandem::detail
