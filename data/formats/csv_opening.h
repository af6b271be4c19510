#pragma once

#include <span>
#include <string>
#include <vector>

#include <tandem/data/formats/csv_cells.h>
#include <tandem/data/formats/line_reader.h>
#include <tandem/data/table_options.h>

namespace tandem::detail {

struct CsvLine {
  LinePosition position;
  std::string text;
  Cells cells = {};

  bool is_comment() const;

  /// A comment, or a line without a value.
  bool is_heading() const;

  /// Each cell is a number or empty.
  bool is_numeric() const;
};

using CsvLines = std::span<const CsvLine* const>;

/// The first lines of a table, in cells. Its layout is taken from these.
class CsvOpening {
 public:
  CsvOpening(const FileContents& file, const data::TableOptions& options);
  CsvOpening(const CsvOpening&) = delete;
  CsvOpening& operator=(const CsvOpening&) = delete;

  char delimiter() const { return delimiter_; }

  const std::vector<CsvLine>& lines() const { return lines_; }

  /// The lines with a cell that is not empty.
  CsvLines filled() const { return filled_; }

 private:
  std::vector<CsvLine> lines_;
  char delimiter_;
  std::vector<const CsvLine*> filled_;
};

/// The commonest `measure` of some lines. The first wins a tie, so that an error blames the later line.
size_t usual(CsvLines lines, size_t (Cells::*measure)() const);

}  // namespace tandem::detail
