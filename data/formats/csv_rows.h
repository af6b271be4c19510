#pragma once

#include <tandem/data/formats/csv_cells.h>
#include <tandem/data/formats/csv_layout.h>
#include <tandem/data/formats/marks.h>

namespace tandem::detail {

/// Goes through the rows of a table. A `column` is a place among the layout's.
class CsvRows {
 public:
  CsvRows(const FileContents& file, const CsvLayout& layout, LinePosition start)
      : lines_(file, start), layout_(layout) {}

  /// Moves on to the next row that is not blank, and returns whether there is one. It has the table's width.
  bool next();

  /// Calls `visit(rows, i)` at each of the `count` rows from `first` on, of a file that has been scanned.
  template <class Visit>
  static void read(const FileContents& file, const CsvLayout& layout, const Marks& marks, int64_t first,
                   int64_t count, Visit visit) {
    const Marks::Mark mark = marks.before(first);
    CsvRows rows(file, layout, mark.position);

    for (int64_t row = mark.row - first; row < count; ++row) {
      if (!(row < 0 ? rows.next_record().has_value() : rows.next()))
        fail(file.path(), " was changed while it was in use: it has lost rows");
      if (row >= 0) visit(rows, row);
    }
  }

  std::string_view cell(size_t column) const { return cells_[layout_.columns[column]]; }

  /// `gap_remedy` ends the refusal of a missing cell.
  float float_in(size_t column, const char* gap_remedy) const;

  /// NaN if there is none.
  double number_in(std::string_view cell) const;

  template <class... Parts>
  [[noreturn]] void refuse(size_t column, const Parts&... cause) const {
    lines_.refuse(layout_.cell_text(column, cell(column)), cause...);
  }

  [[noreturn]] void refuse_gap(size_t column, const char* remedy) const;

  /// For a cell with text in it.
  const char* header_remedy() const;

  const LineReader& lines() const { return lines_; }

 private:
  std::optional<std::string_view> next_record();
  bool may_be_header() const { return layout_.names.empty() && lines_.line() == layout_.first_row.line; }
  [[noreturn]] void refuse_width() const;

  LineReader lines_;
  const CsvLayout& layout_;
  Cells cells_;
};

/// An index says that the cells of one layout were checked, so each has a cache of its own.
uint64_t layout_hash(const CsvLayout& layout);

}  // namespace tandem::detail
