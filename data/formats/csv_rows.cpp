#include <algorithm>
#include <cmath>

#include <tandem/core/internal/hash.h>
#include <tandem/data/formats/csv_numbers.h>
#include <tandem/data/formats/csv_rows.h>

namespace tandem::detail {
namespace {

constexpr const char* row_names_remedy =
    "; if this line is a header over row names, set the option row_names to true";

/// Many files with tabs have no quoting, and few texts have as many tabs in each line as a row.
bool are_several_rows(std::string_view record, size_t width) {
  const auto lines = record.find('\n') == std::string_view::npos ? 1 : 1 + std::ranges::count(record, '\n');
  return lines > 1 && width > 1 &&
         static_cast<size_t>(std::ranges::count(record, '\t')) == lines * (width - 1);
}

}  // namespace

std::optional<std::string_view> CsvRows::next_record() {
  while (const std::optional<std::string_view> line = lines_.next_record(layout_.delimiter)) {
    // This tells nearly all rows from blank ones, so those that are only passed over are not split.
    if (!line->empty() && line->front() > '"' && line->front() <= 'z' && line->front() != layout_.delimiter)
      return line;

    cells_.split(*line, layout_.delimiter);
    if (!cells_.are_blank() || *line == lone_missing_cell) return line;
  }
  return std::nullopt;
}

bool CsvRows::next() {
  const std::optional<std::string_view> line = next_record();
  if (!line) return false;

  cells_.split(*line, layout_.delimiter);
  if (cells_.size() < layout_.end || cells_.last() > layout_.end || cells_.first() < layout_.margin) {
    refuse_width();
  }
  if (layout_.delimiter == '\t' && are_several_rows(*line, layout_.end)) {
    lines_.refuse(
        "a cell starts with a quote that a later row seems to close by chance; put the cell in quotes, and "
        "double its own");
  }
  if (!layout_.header.empty() && without_padding(*line) == layout_.header) {
    refuse(0, ": this line repeats the header, as where files were joined; remove it");
  }
  return true;
}

float CsvRows::float_in(size_t column, const char* gap_remedy) const {
  const std::string_view found = cell(column);

  // By way of double, to give the bits that NumPy and pandas would.
  const double number = number_in(found);
  if (std::isfinite(static_cast<float>(number))) return static_cast<float>(number);

  if (found.empty() || means_missing(found)) refuse_gap(column, gap_remedy);
  if (!std::isnan(number)) refuse(column, ", which is too large for float32");

  refuse(column, ", which is not a number",
         !is_written_number(found) ? header_remedy()
         : layout_.decimal_mark
             ? " with the decimal_mark that was given"
             : "; set the option decimal_mark, or save numbers without separators between thousands");
}

double CsvRows::number_in(std::string_view cell) const {
  if (layout_.decimal_mark) return parse_grouped(cell, *layout_.decimal_mark).value_or(NAN);
  return parse_number(cell).value_or(NAN);
}

void CsvRows::refuse_gap(size_t column, const char* remedy) const {
  const bool may_be_corner = cell(column).empty() && column == 0 && may_be_header();
  refuse(column, remedy, may_be_corner ? row_names_remedy : "");
}

const char* CsvRows::header_remedy() const {
  return may_be_header() ? "; if this line is a header, set the option header to true" : "";
}

void CsvRows::refuse_width() const {
  const size_t count = cells_.last() - std::min({cells_.first(), cells_.last(), layout_.margin});
  const size_t width = layout_.end - layout_.margin;

  const char* remedy = cells_[0].starts_with('#')              ? "; comments belong above the rows"
                       : may_be_header() && count + 1 == width ? row_names_remedy
                                                               : "";
  lines_.refuse("this row has ", count, count == 1 ? " cell" : " cells", ", but the table has ", width,
                width == 1 ? " column" : " columns", remedy);
}

uint64_t layout_hash(const CsvLayout& layout) {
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
  return hash.value();
}

}  // namespace tandem::detail
