#include <algorithm>
#include <charconv>
#include <cmath>
#include <initializer_list>
#include <string>

#include <tandem/data/formats/csv_numbers.h>

namespace tandem::detail {
namespace {

constexpr std::string_view decimal_digits = "0123456789";

/// NaN if it is none. This runs for every cell, and an optional is slow to pass on.
double parse_unsigned(std::string_view digits) {
  // from_chars would take another sign, "nan" and "inf".
  if (digits.empty() || digits[0] == '-' || digits[0] > '9') return NAN;

  double value = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  if (error == std::errc() && end == digits.data() + digits.size()) return value;

  char with_point[64];
  const size_t comma = digits.find(',');
  if (comma == std::string_view::npos || comma + 1 == digits.size() || digits.size() > sizeof(with_point))
    return NAN;

  digits.copy(with_point, digits.size());
  with_point[comma] = '.';
  return parse_unsigned({with_point, digits.size()});
}

/// Empty unless `whole` is groups of three digits, with `separator` before each, after up to three digits.
std::string without_separators(std::string_view whole, std::string_view separator) {
  const size_t first = whole.find_first_of(decimal_digits);
  const size_t end = whole.find(separator);
  if (end == std::string_view::npos || first >= end || end - first > 3 || whole[first] == '0') return "";

  std::string bare(whole.substr(0, end));
  for (whole.remove_prefix(end); !whole.empty(); whole.remove_prefix(separator.size() + 3)) {
    if (!whole.starts_with(separator) || whole.size() < separator.size() + 3) return "";
    bare += whole.substr(separator.size(), 3);
  }
  return bare.find_first_not_of(decimal_digits, first) == std::string::npos ? bare : "";
}

bool is_spelled(std::string_view cell, std::initializer_list<std::string_view> lower_case_words) {
  const auto matches = [](char lower, char byte) {
    return lower == (byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : byte);
  };
  return std::ranges::any_of(lower_case_words,
                             [&](std::string_view word) { return std::ranges::equal(word, cell, matches); });
}

bool means_infinity(std::string_view cell) {
  return is_spelled(cell, {"inf", "-inf", "+inf", "infinity", "-infinity"});
}

}  // namespace

std::optional<double> parse_number(std::string_view cell) {
  constexpr std::string_view typeset_minus = "\u2212";

  const size_t minus = cell.starts_with(typeset_minus) ? typeset_minus.size() : cell.starts_with('-');
  const double magnitude = parse_unsigned(cell.substr(minus + cell.starts_with('+')));

  if (std::isnan(magnitude)) return std::nullopt;
  return minus > 0 ? -magnitude : magnitude;
}

std::optional<double> parse_grouped(std::string_view cell, char decimal_mark) {
  const char* other_mark = decimal_mark == '.' ? "," : ".";

  if (cell.find(other_mark) == std::string_view::npos) {
    if (const std::optional<double> plain = parse_number(cell)) return plain;
  }

  const std::string_view whole = cell.substr(0, cell.find(decimal_mark));
  for (const char* separator : {other_mark, " ", "\u00A0", "\u202F", "'", "\u2019"}) {
    std::string bare = without_separators(whole, separator);
    if (!bare.empty()) return parse_number(bare.append(cell.substr(whole.size())));
  }
  return std::nullopt;
}

bool is_written_number(std::string_view cell) {
  return parse_grouped(cell, '.') || parse_grouped(cell, ',');
}

bool is_integer(std::string_view cell) {
  if (cell.starts_with('-')) cell.remove_prefix(1);
  return !cell.empty() && cell.find_first_not_of(decimal_digits) == std::string_view::npos;
}

std::optional<int64_t> parse_integer(std::string_view cell) {
  constexpr int64_t exact_in_double = int64_t{1} << 53;
  if (cell.starts_with('+') && !cell.starts_with("+-")) cell.remove_prefix(1);

  int64_t value = 0;
  const auto [end, error] = std::from_chars(cell.data(), cell.data() + cell.size(), value);
  if (error != std::errc()) return std::nullopt;

  // Three zeros may be thousands.
  const std::string_view rest = cell.substr(end - cell.data());
  const bool has_no_fraction = rest.size() > 1 && rest.size() != 4 && (rest[0] == '.' || rest[0] == ',') &&
                               rest.find_first_not_of('0', 1) == std::string_view::npos;

  if (rest.empty() || (has_no_fraction && value < exact_in_double && value > -exact_in_double)) return value;
  return std::nullopt;
}

bool is_rounded_integer(std::string_view cell) {
  constexpr size_t always_exact_digits = 7;
  if (cell.size() <= always_exact_digits) return false;

  const std::optional<int64_t> value = parse_integer(cell);
  return value ? static_cast<__int128_t>(static_cast<float>(*value)) != *value : is_integer(cell);
}

bool means_missing(std::string_view cell) {
  return is_spelled(cell, {"na", "n/a", "<na>", "nan", "-nan", "null", "none", "\\n", "?", "-", "#n/a",
                           "#num!", "#div/0!", "#value!", "#ref!", "#name?", "#null!"});
}

bool looks_like_value(std::string_view cell) {
  const auto is_letter = [](unsigned char byte) { return byte >= 0x80 || unsigned(byte | 0x20) - 'a' < 26; };
  const bool has_digit = cell.find_first_of(decimal_digits) != std::string_view::npos;

  return (!cell.empty() && !is_text(cell)) || (has_digit && std::ranges::none_of(cell, is_letter));
}

bool is_text(std::string_view cell) {
  return !cell.empty() && !is_written_number(cell) && !means_missing(cell) && !means_infinity(cell);
}

}  // namespace tandem::detail
