#include <algorithm>

#include <tandem/data/formats/csv_cells.h>

namespace tandem::detail {
namespace {

bool is_printable(char byte) {
  return byte > ' ' && byte <= '~';
}

/// A doubled quote stands for itself.
size_t next_single_quote(std::string_view text, size_t from) {
  size_t at = text.find('"', from);
  while (at != std::string_view::npos && text.substr(at).starts_with("\"\"")) {
    at = text.find('"', at + 2);
  }
  return at;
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

size_t closing_quote(std::string_view text) {
  return next_single_quote(text, 1);
}

bool ends_within_quotes(std::string_view line, char delimiter) {
  if (line.find('"') == std::string_view::npos) return false;

  Cells cells;
  cells.split(line, delimiter);
  return cells.are_unfinished();
}

QuoteEnd quote_end(std::string_view line, char delimiter) {
  const size_t quote = next_single_quote(line, 0);
  if (quote == std::string_view::npos) return QuoteEnd::later;

  const std::string_view rest = line.substr(quote + 1);
  return without_padding(rest.substr(0, rest.find(delimiter))).empty() ? QuoteEnd::here : QuoteEnd::never;
}

}  // namespace tandem::detail
