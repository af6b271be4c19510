#include <algorithm>
#include <charconv>

#include <tandem/data/formats/csv_cells.h>

namespace tandem::detail {
namespace {

bool is_printable(char byte) {
  return byte > ' ' && byte <= '~';
}

/// In text that starts with a quote. A doubled one stands for itself.
size_t closing_quote(std::string_view text) {
  size_t at = text.find('"', 1);
  while (at != std::string_view::npos && text.substr(at).starts_with("\"\"")) {
    at = text.find('"', at + 2);
  }
  return at;
}

std::optional<double> parse_unsigned(std::string_view digits) {
  // from_chars would take another sign, "nan" and "inf".
  if (digits.empty() || digits[0] == '-' || digits[0] > '9') return std::nullopt;

  double value = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  if (error == std::errc() && end == digits.data() + digits.size()) return value;

  char with_point[64];
  const size_t comma = digits.find(',');
  if (comma == std::string_view::npos || comma + 1 == digits.size() || digits.size() > sizeof(with_point))
    return std::nullopt;

  digits.copy(with_point, digits.size());
  with_point[comma] = '.';
  return parse_unsigned({with_point, digits.size()});
}

}  // namespace

void Cells::split(std::string_view line, char delimiter) {
  cells_.clear();
  unfinished_ = false;
  if (delimiter == ' ') line = without_padding(line);

  while (cells_.size() <= most) {
    while (line.starts_with(' ')) {
      line.remove_prefix(1);
    }

    const size_t quote = line.starts_with('"') ? closing_quote(line) : 0;
    const size_t stop = line.find(delimiter, quote);
    std::string_view cell = without_padding(line.substr(0, stop));

    if (quote != 0 && quote == cell.size() - 1) cell = without_padding(cell.substr(1, quote - 1));
    cells_.push_back(cell);
    unfinished_ = quote == std::string_view::npos;

    if (stop == std::string_view::npos) break;
    line.remove_prefix(stop + 1);
  }
}

size_t Cells::first() const {
  return std::find_if(begin(), end(), [](std::string_view cell) { return !cell.empty(); }) - begin();
}

size_t Cells::last() const {
  size_t count = size();
  while (count > 0 && cells_[count - 1].empty()) {
    --count;
  }
  return count;
}

std::string_view without_padding(std::string_view text) {
  // DOS ends a file with 0x1A.
  static constexpr std::string_view paddings[] = {" ",      "\t",     "\x1A",   "\u00A0",
                                                  "\u200B", "\u202F", "\u3000", "\uFEFF"};

  while (!text.empty() && !(is_printable(text.front()) && is_printable(text.back()))) {
    const size_t before = text.size();

    for (const std::string_view padding : paddings) {
      if (text.starts_with(padding)) text.remove_prefix(padding.size());
      if (text.ends_with(padding)) text.remove_suffix(padding.size());
    }
    if (text.size() == before) break;
  }
  return text;
}

std::optional<double> parse_number(std::string_view cell) {
  constexpr std::string_view typeset_minus = "\u2212";

  const size_t minus = cell.starts_with(typeset_minus) ? typeset_minus.size() : cell.starts_with('-');
  const std::optional<double> magnitude = parse_unsigned(cell.substr(minus + cell.starts_with('+')));

  if (!magnitude) return std::nullopt;
  return minus > 0 ? -*magnitude : *magnitude;
}

bool means_missing(std::string_view cell) {
  static constexpr std::string_view words[] = {"na",   "n/a",   "#n/a",    "<na>",    "nan", "-nan", "null",
                                               "none", "#num!", "#div/0!", "#value!", "\\n", "?",    "-"};

  const auto matches = [](char lower, char byte) {
    return lower == (byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : byte);
  };
  return std::ranges::any_of(words,
                             [&](std::string_view word) { return std::ranges::equal(word, cell, matches); });
}

}  // namespace tandem::detail
