#include <algorithm>
#include <map>

#include <tandem/data/formats/csv_numbers.h>
#include <tandem/data/formats/csv_opening.h>

namespace tandem::detail {
namespace {

/// The first lines that are not blank.
std::vector<CsvLine> read_opening(const FileContents& file, int64_t skip_lines) {
  constexpr size_t most_lines = 200;
  constexpr size_t fewest_lines = 8;
  constexpr size_t enough_bytes = 64 << 10;

  LineReader reader(file);
  std::vector<CsvLine> lines;

  for (size_t bytes = 0; lines.size() < (bytes < enough_bytes ? most_lines : fewest_lines);) {
    const LinePosition position = reader.position();
    const std::optional<std::string_view> text = reader.next_line();
    if (!text) break;
    if (position.line <= skip_lines) continue;

    // Names in another encoding do no harm, but a binary file should be called one.
    if (text->find('\0') != std::string_view::npos) reader.check_encoding(*text);
    if (without_padding(*text).find_first_not_of(",;| \t") == std::string_view::npos) continue;

    lines.push_back({position, std::string(*text)});
    bytes += text->size();
  }
  return lines;
}

bool starts_with_number(const CsvLine& line) {
  const size_t start = line.text.find_first_not_of(" \t\",;|+-.");
  return start != std::string::npos && line.text[start] >= '0' && line.text[start] <= '9';
}

/// Commas rank low since they may be decimal, and spaces lowest since they may be padding.
char delimiter_of(std::string_view line) {
  std::string bare;
  bool in_quotes = false;
  for (const char byte : without_padding(line)) {
    in_quotes ^= byte == '"';
    if (!in_quotes) bare += byte;
  }

  for (const std::string_view sign : {";", "|", ",\t", "\t", ",", " "}) {
    if (bare.find(sign) != std::string::npos) return sign[0];
  }
  return '\0';
}

template <class Key>
Key commonest(const std::map<Key, int>& votes) {
  const auto fewer = [](const auto& a, const auto& b) { return a.second < b.second; };
  return std::max_element(votes.rbegin(), votes.rend(), fewer)->first;
}

char find_delimiter(const std::vector<CsvLine>& lines) {
  const bool has_numeric = std::ranges::any_of(lines, starts_with_number);

  std::map<char, int> votes = {{',', 0}};
  for (const CsvLine& line : lines) {
    const char delimiter = delimiter_of(line.text);
    if (delimiter != '\0' && (starts_with_number(line) || !has_numeric)) ++votes[delimiter];
  }
  return commonest(votes);
}

/// A cell in quotes may span lines. A title may have a quote that is never closed.
void join_quoted_lines(std::vector<CsvLine>& lines, char delimiter) {
  const auto has_quote = [&](const CsvLine& line) {
    return quote_end(line.text, delimiter) != QuoteEnd::later;
  };

  for (auto line = lines.begin(); line != lines.end(); ++line) {
    while (ends_within_quotes(line->text, delimiter)) {
      const auto last = std::find_if(line + 1, lines.end(), has_quote);
      if (last == lines.end() || quote_end(last->text, delimiter) == QuoteEnd::never) break;

      std::for_each(line + 1, last + 1, [&](const CsvLine& more) { line->text += " " + more.text; });
      lines.erase(line + 1, last + 1);
    }
  }
}

}  // namespace

bool CsvLine::is_comment() const {
  return text.starts_with('#') && !means_missing(cells[0]);
}

bool CsvLine::is_heading() const {
  // Among words, "Na" and "inf" are names too.
  const auto is_name = [](std::string_view cell) { return !looks_like_value(cell); };
  const auto has_digit = [](std::string_view cell) {
    return cell.find_first_of("0123456789") != std::string_view::npos;
  };
  const auto may_be_name = [&](std::string_view cell) { return is_name(cell) || !has_digit(cell); };

  return is_comment() || std::ranges::all_of(cells, is_name) ||
         (std::ranges::all_of(cells, may_be_name) && std::ranges::any_of(cells, is_text));
}

bool CsvLine::is_numeric() const {
  return std::ranges::all_of(cells, [](std::string_view cell) { return cell.empty() || parse_number(cell); });
}

CsvOpening::CsvOpening(const FileContents& file, const data::TableOptions& options)
    : lines_(read_opening(file, options.skip_lines)),
      delimiter_(options.delimiter.value_or(find_delimiter(lines_))) {
  join_quoted_lines(lines_, delimiter_);

  for (CsvLine& line : lines_) {
    line.cells.split(line.text, delimiter_);
    if (!line.cells.are_blank()) filled_.push_back(&line);
  }
}

size_t usual(CsvLines lines, size_t (Cells::*measure)() const) {
  std::map<size_t, int> votes;
  for (const CsvLine* line : lines) {
    votes[(line->cells.*measure)()] += line == lines.front() ? 3 : 2;
  }
  return commonest(votes);
}

}  // namespace tandem::detail
