#pragma once

#include <tandem/data/formats/csv_opening.h>

// The signs that a table's first rows can be read in more than one way.
namespace tandem::detail {

enum class FirstLine { row, header, either };

/// What the first of `rows` is, although it has numbers.
FirstLine judge_first_line(CsvLines rows);

/// It has an empty first cell, or one cell less than the next, as a header over row names has.
bool lacks_first_cell(CsvLines rows);

/// Below `header`, which is taken out of them, some column never holds an integer.
bool have_decimal_column(CsvLines rows, const CsvLine& header);

/// Their first cells are in quotes and their last are not, as R writes row names and numbers.
bool have_quoted_row_names(CsvLines rows);

/// Their first cells number them.
bool may_have_row_numbers(CsvLines rows);

/// The first of `rows` that has several cells, if each may be one number such as "3,25" or "1 234".
const CsvLine* split_number_among(CsvLines rows, char delimiter);

/// A row is two cells such as "3,05".
bool have_leading_zero(CsvLines rows);

}  // namespace tandem::detail
