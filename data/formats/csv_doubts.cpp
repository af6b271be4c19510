#include <algorithm>
#include <cmath>
#include <functional>
#include <set>

#include <tandem/data/formats/csv_doubts.h>
#include <tandem/data/formats/csv_numbers.h>

namespace tandem::detail {
namespace {

/// Fewer cells than this may show any pattern by chance.
constexpr size_t telling_cells = 8;

/// The integers of one line, and where they stand.
struct Integers {
  explicit Integers(const Cells& cells) {
    for (size_t column = 0; column < cells.size(); ++column) {
      if (is_integer(cells[column])) {
        columns.push_back(column);
        values.push_back(parse_number(cells[column]).value_or(-1));
      } else {
        has_other_values = has_other_values || looks_like_value(cells[column]);
        has_words = has_words || !cells[column].empty();
      }
    }
  }

  bool count_from(double first) const {
    return std::ranges::all_of(values, [&](double value) { return value == first++; });
  }

  std::vector<size_t> columns;
  std::vector<double> values;
  bool has_other_values = false;
  bool has_words = false;
};

bool are_different(const std::vector<double>& values) {
  return std::set(values.begin(), values.end()).size() == values.size();
}

bool holds_decimals(CsvLines rows, size_t column) {
  return std::ranges::none_of(
      rows, [&](const CsvLine* row) { return column < row->cells.size() && is_integer(row->cells[column]); });
}

/// No column holds its first integer again, and the rows are not sorted by the first.
bool is_unlike_rest(CsvLines rows, const Integers& first) {
  std::vector<double> keys;

  for (const CsvLine* row : rows.subspan(1)) {
    const Integers other(row->cells);
    if (other.columns != first.columns) return false;
    if (!std::ranges::equal(other.values, first.values, std::not_equal_to())) return false;
    keys.push_back(other.values[0]);
  }
  return !std::ranges::is_sorted(keys);
}

/// pandas calls unnamed columns 0, 1, 2..., and writes every float with a point or an exponent.
FirstLine judge_count_from_zero(CsvLines rows, const Integers& first, size_t decimal_columns) {
  const size_t width = first.columns.size();
  if (lacks_first_cell(rows)) return FirstLine::header;

  const Integers second(rows[1]->cells);
  if (second.columns == first.columns && second.count_from(width)) return FirstLine::row;

  if (width > 2) return decimal_columns == width && !first.has_words ? FirstLine::header : FirstLine::either;

  // Too many files of labels or pairs begin with "0" or "0,1" to doubt them all.
  const bool has_sign = decimal_columns == width ||
                        (rows.size() > telling_cells && (decimal_columns > 0 || is_unlike_rest(rows, first)));
  return has_sign ? FirstLine::either : FirstLine::row;
}

bool are_years(const Integers& line) {
  return line.values.size() > 2 && line.values[0] >= 1900 && line.values[0] <= 2100 &&
         line.count_from(line.values[0]);
}

/// R puts names in quotes, but not numbers.
bool only_first_is_quoted(CsvLines rows) {
  const auto has_quote = [](const CsvLine* row) { return row->text.find('"') != std::string::npos; };

  return rows.size() > 1 && rows[0]->text.starts_with('"') && rows[0]->text.ends_with('"') &&
         std::ranges::none_of(rows.subspan(1), has_quote);
}

/// As the numbers of the columns do, after some were dropped.
bool only_first_rises(CsvLines rows) {
  const auto rises = [](const CsvLine* row) {
    const std::vector<double> values = Integers(row->cells).values;
    return values.size() >= 6 && std::ranges::is_sorted(values) && are_different(values);
  };

  return rows.size() > telling_cells && rises(rows[0]) && std::abs(Integers(rows[0]->cells).values[0]) <= 1 &&
         4 * std::ranges::count_if(rows, rises) < std::ssize(rows);
}

}  // namespace

FirstLine judge_first_line(CsvLines rows) {
  if (only_first_is_quoted(rows)) return FirstLine::either;

  const Integers first(rows[0]->cells);
  if (rows.size() < 2 || first.values.empty() || first.has_other_values) return FirstLine::row;

  const CsvLines below = rows.subspan(1);
  const size_t decimal_columns =
      std::ranges::count_if(first.columns, [&](size_t column) { return holds_decimals(below, column); });

  if (first.count_from(0)) return judge_count_from_zero(rows, first, decimal_columns);
  if (only_first_rises(rows) || (are_years(first) && !are_years(Integers(rows[1]->cells))))
    return FirstLine::either;

  const bool may_be_names = std::ranges::min(first.values) >= 0 && are_different(first.values);
  const size_t fewest_columns = std::ranges::is_sorted(first.values) ? 2 : 3;
  const bool stands_out =
      decimal_columns >= fewest_columns && decimal_columns * below.size() >= telling_cells;

  return may_be_names && stands_out ? FirstLine::either : FirstLine::row;
}

bool lacks_first_cell(CsvLines rows) {
  return rows.size() > 1 && (rows[0]->cells.first() > rows[1]->cells.first() ||
                             rows[0]->cells.size() + 1 == rows[1]->cells.size());
}

bool have_decimal_column(CsvLines rows, const CsvLine& header) {
  std::vector<const CsvLine*> others(rows.begin(), rows.end());
  std::erase_if(
      others, [&](const CsvLine* row) { return without_padding(row->text) == without_padding(header.text); });

  return !others.empty() && std::ranges::any_of(Integers(header.cells).columns, [&](size_t column) {
    return holds_decimals(others, column);
  });
}

bool have_quoted_row_names(CsvLines rows) {
  return std::ranges::all_of(
      rows, [](const CsvLine* row) { return row->text.starts_with('"') && !row->text.ends_with('"'); });
}

bool may_have_row_numbers(CsvLines rows) {
  std::vector<double> numbers;

  for (const CsvLine* row : rows) {
    const std::string_view cell = row->cells[row->cells.first()];
    if (!is_integer(cell)) return false;
    numbers.push_back(parse_number(cell).value_or(-1));
  }

  const bool count_up = numbers.front() <= 1 && numbers.back() - numbers.front() + 1 == std::ssize(numbers);
  return are_different(numbers) && (count_up || numbers.size() >= telling_cells);
}

const CsvLine* split_number_among(CsvLines rows, char delimiter) {
  constexpr size_t most_groups = 4;

  const auto may_be_one = [&](const CsvLine* row) {
    std::string_view line = without_padding(row->text);
    while (line.ends_with(delimiter)) {
      line.remove_suffix(1);
    }
    return row->cells.last() <= most_groups && is_written_number(line) &&
           (row->cells.last() == 1 || is_integer(row->cells[0]));
  };
  if (!std::ranges::all_of(rows, may_be_one)) return nullptr;

  const auto split = std::ranges::find_if(rows, [](const CsvLine* row) { return row->cells.last() > 1; });
  return split == rows.end() ? nullptr : *split;
}

bool have_leading_zero(CsvLines rows) {
  return std::ranges::any_of(rows, [](const CsvLine* row) {
    const Cells& cells = row->cells;
    return cells.size() == 2 && cells[1].size() > 1 && cells[1].starts_with('0') && is_integer(cells[1]);
  });
}

}  // namespace tandem::detail
