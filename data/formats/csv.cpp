#include <algorithm>
#include <cmath>
#include <memory>

#include <tandem/core/internal/hash.h>
#include <tandem/data/formats/csv_cells.h>
#include <tandem/data/formats/csv_layout.h>
#include <tandem/data/formats/csv_numbers.h>
#include <tandem/data/formats/decimal_marks.h>
#include <tandem/data/formats/formats.h>
#include <tandem/data/formats/index_cache.h>
#include <tandem/data/formats/marks.h>
#include <tandem/data/internal/unicode.h>

namespace tandem::detail {
namespace {

class RowReader {
 public:
  RowReader(const FileContents& file, const CsvLayout& layout, LinePosition start)
      : lines_(file, start), layout_(layout) {}

  /// Moves on to the next row that is not blank, and returns whether there is one.
  bool next() {
    while (const std::optional<std::string_view> line = lines_.next_record(layout_.delimiter)) {
      cells_.split(*line, layout_.delimiter);
      is_header_ = !layout_.header.empty() && without_padding(*line) == layout_.header;
      if (!cells_.are_blank() || *line == lone_missing_cell) return true;
    }
    return false;
  }

  void parse(float* row) const {
    if (cells_.size() < layout_.end || cells_.last() > layout_.end || cells_.first() < layout_.margin) {
      refuse_width();
    }
    if (is_header_) {
      lines_.refuse(cell_text(0), ": this line repeats the header, as where files were joined; remove it");
    }

    for (size_t column = 0; column < layout_.columns.size(); ++column) {
      // By way of double, to give the bits that NumPy and pandas would.
      row[column] = static_cast<float>(number_in(cell(column)));
      if (!std::isfinite(row[column])) refuse_cell(column);
    }
  }

  std::string_view cell(size_t column) const { return cells_[layout_.columns[column]]; }
  const LineReader& lines() const { return lines_; }

 private:
  /// NaN if there is none.
  double number_in(std::string_view cell) const {
    if (layout_.decimal_mark) return parse_grouped(cell, *layout_.decimal_mark).value_or(NAN);
    return parse_number(cell).value_or(NAN);
  }

  std::string cell_text(size_t column) const { return layout_.cell_text(column, cell(column)); }

  bool may_be_header() const { return layout_.names.empty() && lines_.line() == layout_.first_row.line; }

  [[noreturn]] void refuse_width() const {
    const size_t count = cells_.last() - std::min({cells_.first(), cells_.last(), layout_.margin});
    const size_t width = layout_.end - layout_.margin;

    const char* remedy = cells_[0].starts_with('#')              ? "; comments belong above the rows"
                         : may_be_header() && count + 1 == width ? row_names_remedy
                                                                 : "";
    lines_.refuse("this row has ", count, count == 1 ? " cell" : " cells", ", but the table has ", width,
                  width == 1 ? " column" : " columns", remedy);
  }

  [[noreturn]] void refuse_cell(size_t column) const {
    const std::string_view found = cell(column);

    if (found.empty() || means_missing(found)) {
      const bool may_be_corner = found.empty() && column == 0 && may_be_header();
      lines_.refuse(cell_text(column), "; fill in missing cells, or remove their rows",
                    may_be_corner ? row_names_remedy : "");
    }
    if (!std::isnan(number_in(found))) lines_.refuse(cell_text(column), ", which is too large for float32");

    lines_.refuse(cell_text(column), ", which is not a number", remedy_for(found));
  }

  const char* remedy_for(std::string_view bad_cell) const {
    if (!is_written_number(bad_cell)) {
      return may_be_header() ? "; if this line is a header, set the option header to true" : "";
    }
    if (layout_.decimal_mark) return " with the decimal_mark that was given";
    return "; set the option decimal_mark, or save numbers without separators between thousands";
  }

  static constexpr const char* row_names_remedy =
      "; if this line is a header over row names, set the option row_names to true";

  LineReader lines_;
  const CsvLayout& layout_;
  Cells cells_;
  bool is_header_ = false;
};

/// Checks every cell, so that a bad one stops a run before it starts.
Marks scan(const FileContents& file, const CsvLayout& layout) {
  RowReader reader(file, layout, layout.first_row);
  Marks marks(file.size(), layout.first_row);
  DecimalMarks decimals;
  std::vector<float> row(layout.columns.size());

  while (reader.next()) {
    reader.parse(row.data());
    for (size_t column = 0; column < row.size() && !layout.decimal_mark; ++column) {
      decimals.note(reader.cell(column), reader.lines());
    }
    marks.count_row(reader.lines().position());
  }

  decimals.check(layout.delimiter, file.path());
  file.check_unchanged();
  return marks;
}

/// An index says that the cells of one layout were checked, so each has a cache of its own.
std::string index_kind(const CsvLayout& layout) {
  Hash hash;

  for (const int64_t part : {layout.first_row.offset, int64_t{layout.delimiter},
                             int64_t{layout.decimal_mark.value_or(0)}, std::ssize(layout.header)}) {
    hash.add(part);
  }
  hash.add(layout.margin);
  hash.add(layout.end);

  for (const size_t column : layout.columns) {
    hash.add(column);
  }
  return text("csv2-", hash.value());
}

struct Table {
  FileContents file;
  CsvLayout layout;
  Marks marks;

  void read(int64_t first, const data::Batch& rows) const {
    const Marks::Mark mark = marks.before(first);
    RowReader reader(file, layout, mark.position);
    float* const numbers = rows[0].data<float>();

    for (int64_t row = mark.row - first; row < rows.size(); ++row) {
      if (!reader.next()) fail(file.path(), " was changed while it was in use: it has lost rows");
      if (row >= 0) reader.parse(numbers + row * layout.columns.size());
    }
  }
};

}  // namespace

RowFile open_csv(const std::string& path, const OpenContext& context) {
  const FileContents file(path, context.scratch);

  CsvLayout layout = find_layout(file, context.table);
  Marks marks(cached_index(path, index_kind(layout), [&] { return scan(file, layout).to_index(); }), path);

  const auto table = std::make_shared<const Table>(Table{file, std::move(layout), std::move(marks)});
  return {.rows = table->marks.rows(),
          .fields = {{.shape = {std::ssize(table->layout.columns)}}},
          .read = [table](int64_t first, const data::Batch& rows) { table->read(first, rows); },
          .names = table->layout.names};
}

}  // namespace tandem::detail
