#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <tandem/data/formats/line_reader.h>
#include <tandem/data/table_options.h>

namespace tandem::detail {

/// Where the numbers of a CSV or TSV file lie.
struct CsvLayout {
  char delimiter = ',';
  std::optional<char> decimal_mark = {};
  LinePosition first_row = {};

  // A row's cells before `margin`, and those from `end` on, are empty.
  size_t margin = 0;
  size_t end = 0;

  std::vector<size_t> columns = {};     ///< The cells that are read.
  std::vector<std::string> names = {};  ///< One for each of `columns`, or none.
  std::string header = {};              ///< Its line, unless a row might be the same.

  /// "column 2 ('gross') is 'NA'", for one of `columns`.
  std::string cell_text(size_t column, std::string_view cell) const;
};

/// Looks at the file's first lines, and refuses those that `options` leave to be read in two ways.
CsvLayout find_layout(const FileContents& file, const data::TableOptions& options);

}  // namespace tandem::detail
