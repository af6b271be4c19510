#include <algorithm>
#include <cmath>

#include <tandem/data/formats/csv_numbers.h>
#include <tandem/data/formats/typed_cells.h>
#include <tandem/data/internal/unicode.h>

namespace tandem::detail {
namespace {

constexpr const char* typed_gap_remedy = "; state what a gap stands for, with the option gap";

bool is_gap(std::string_view cell) {
  const bool starts_with_digit = !cell.empty() && cell[0] >= '0' && cell[0] <= '9';
  return !starts_with_digit && (cell.empty() || means_missing(cell));
}

/// A truth value, or with separators between thousands, a typeset minus, or an exponent and all its digits.
std::optional<int64_t> integer_in_other_form(const CsvRows& rows, std::string_view cell) {
  if (cell == "True" || cell == "TRUE" || cell == "true") return 1;
  if (cell == "False" || cell == "FALSE" || cell == "false") return 0;

  const double number = rows.number_in(cell);
  if (!(std::abs(number) < 0x1p53) || number != std::trunc(number)) return std::nullopt;

  const auto value = static_cast<int64_t>(number);
  const size_t exponent = cell.find_first_of("eE");

  if (exponent != std::string_view::npos) {
    const auto digits =
        std::ranges::count_if(cell.substr(0, exponent), [](char byte) { return byte >= '0' && byte <= '9'; });
    const bool is_from_r = cell[exponent] == 'e' && digits <= 2;  // 1e+05
    return is_from_r || digits >= std::ssize(std::to_string(std::abs(value))) ? std::optional(value)
                                                                              : std::nullopt;
  }

  const bool may_be_thousands =
      parse_number(cell) == number && cell.find_first_of(".,") != std::string_view::npos;
  return may_be_thousands ? std::nullopt : std::optional(value);
}

bool strip_pair(std::string_view& text, std::string_view pairs) {
  for (size_t i = 0; i < pairs.size() && text.size() >= 2; i += 2) {
    if (text.front() != pairs[i] || text.back() != pairs[i + 1]) continue;

    text = without_padding(text.substr(1, text.size() - 2));
    return true;
  }
  return false;
}

/// As Python, JSON and SQL write a list, and unlike "[rock]|[pop]".
bool strip_brackets(std::string_view& cell, std::string_view pairs) {
  std::string_view inside = cell;
  if (!strip_pair(inside, pairs) || inside.find(cell.back()) < inside.find(cell.front())) return false;

  cell = inside;
  return true;
}

/// Of the item that `items` starts with, or 0. In a cell that is in quotes itself, they are doubled.
size_t end_of_quote(std::string_view items) {
  const std::string_view quote =
      items.substr(0, items.starts_with("\"\"") ? 2 : items.find_first_of("'\"") == 0);
  const size_t end = items.find(quote, quote.size());
  return end == std::string_view::npos ? 0 : end;
}

}  // namespace

float typed_float(const CsvRows& rows, size_t column, const data::FloatOptions& options) {
  if (options.gap && is_gap(rows.cell(column))) return static_cast<float>(*options.gap);
  return rows.float_in(column, typed_gap_remedy);
}

int64_t typed_integer(const CsvRows& rows, size_t column, const data::IntegerOptions& options) {
  const std::string_view cell = rows.cell(column);

  if (is_gap(cell)) {
    if (!options.gap) rows.refuse_gap(column, typed_gap_remedy);
    return *options.gap;
  }

  std::optional<int64_t> value = parse_integer(cell);
  if (!value) value = integer_in_other_form(rows, cell);

  if (!value && is_integer(cell))
    rows.refuse(column, ", which is too large for int64; read it as a category");
  if (!value && is_text(cell)) rows.refuse(column, ", which is not an integer", rows.header_remedy());
  if (!value) rows.refuse(column, ", which is not written as an exact integer");

  if (options.limit && (*value < 0 || *value >= *options.limit))
    rows.refuse(column, ", but must be from 0 to ", *options.limit - 1);
  return *value;
}

std::string_view typed_category(const CsvRows& rows, size_t column, std::string_view text,
                                const data::CategoryOptions& options, std::string& scratch) {
  if (text.empty()) {
    if (!options.gap) rows.refuse_gap(column, typed_gap_remedy);
    return *options.gap;
  }

  const auto is_plain = [](char byte) { return byte >= ' ' && byte <= '~' && byte != '"'; };
  if (std::ranges::all_of(text, is_plain)) return text;

  rows.lines().check_encoding(text);
  scratch = composed(text);

  for (size_t at = scratch.find("\"\""); at != std::string::npos; at = scratch.find("\"\"", at + 1)) {
    scratch.erase(at, 1);
  }
  return scratch;
}

int64_t hashed_category(std::string_view category, int64_t rows) {
  // FNV-1a, whose high bits are then folded in, since its low ones see only the bytes' low bits.
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : category) {
    hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  }

  hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15;
  return static_cast<int64_t>(static_cast<__uint128_t>(hash) * rows >> 64);
}

void ListItems::split(const CsvRows& rows, size_t column, const data::ListOptions& options) {
  texts.clear();
  weights.clear();

  std::string_view rest = rows.cell(column);
  if (!options.categories && is_gap(rest)) return;

  const bool is_in_brackets = strip_brackets(rest, options.categories ? "[]{}" : "[]{}()");
  const std::string_view separators = options.separator ? std::string_view(&*options.separator, 1) : " ,;|\n";

  while (!rest.empty()) {
    if (is_in_brackets) rest = without_padding(rest);

    const size_t end =
        std::min(rest.find_first_of(separators, is_in_brackets ? end_of_quote(rest) : 0), rest.size());
    std::string_view item = without_padding(rest.substr(0, end));
    rest.remove_prefix(std::min(end + 1, rest.size()));

    while (is_in_brackets && strip_pair(item, "''\"\"")) {
    }
    if (item.empty()) continue;

    if (options.has_weights) {
      const size_t colon = item.rfind(':');
      const auto weight = static_cast<float>(
          colon == std::string_view::npos ? NAN : rows.number_in(without_padding(item.substr(colon + 1))));
      if (!std::isfinite(weight)) rows.refuse(column, ", in which ", excerpt(item), " is not id:weight");

      weights.push_back(weight);
      item = without_padding(item.substr(0, colon));
    }
    texts.push_back(item);
  }
}

int64_t listed_id(const CsvRows& rows, size_t column, std::string_view item) {
  if (const std::optional<int64_t> id = parse_integer(item); id && item.find(',') == std::string_view::npos)
    return *id;

  rows.refuse(column, ", in which ", excerpt(item), " is not an integer",
              item.find(':') != std::string_view::npos
                  ? "; if it is id:weight, set the option has_weights"
                  : "; if the items are text, set the option categories");
}

}  // namespace tandem::detail
