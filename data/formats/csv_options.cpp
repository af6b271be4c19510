#include <string_view>

#include <tandem/core/internal/fail.h>
#include <tandem/data/formats/csv_options.h>
#include <tandem/data/internal/unicode.h>

namespace tandem::detail {

bool is_any_given(const data::TableOptions& options) {
  return options.header || options.delimiter || !options.columns.empty() || options.row_names ||
         options.decimal_mark || options.skip_lines != 0;
}

void check_table_options(const data::TableOptions& options) {
  const std::string_view parts_of_cells("0123456789.+-eE\"\r\n\0", 19);

  if (options.delimiter && parts_of_cells.find(*options.delimiter) != std::string_view::npos) {
    fail("open: the delimiter cannot be ", excerpt({&*options.delimiter, 1}));
  }
  if (options.decimal_mark && options.decimal_mark != '.' && options.decimal_mark != ',') {
    fail("open: the decimal mark is ", excerpt({&*options.decimal_mark, 1}), ", but must be '.' or ','");
  }
  if (options.skip_lines < 0) fail("open: skip_lines is ", options.skip_lines, ", which is negative");

  for (const data::Column& column : options.columns) {
    if (column.name && options.header == false) {
      fail("open: the column ", excerpt(*column.name), " is chosen by name, but the option header is false");
    }
  }
}

}  // namespace tandem::detail
